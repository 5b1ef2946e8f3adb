"""Sensirion SHT3x."""
