"""Simulated devices under the real libraries, and the virtual clock."""
