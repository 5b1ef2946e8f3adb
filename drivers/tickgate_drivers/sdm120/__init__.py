"""Eastron SDM120."""
