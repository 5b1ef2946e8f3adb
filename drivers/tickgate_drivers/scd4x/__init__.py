"""Sensirion SCD4x."""
