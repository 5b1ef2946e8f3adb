"""Eastron SDM630."""
