"""Daly battery management boards."""
