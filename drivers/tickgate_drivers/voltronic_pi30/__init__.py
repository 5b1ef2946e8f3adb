"""Voltronic inverters that speak PI30."""
