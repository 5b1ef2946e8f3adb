"""Victron products with a VE.Direct port."""
