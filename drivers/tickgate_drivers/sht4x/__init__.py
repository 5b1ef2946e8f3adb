"""Sensirion SHT4x."""
