"""Meters on a wired M-Bus."""
