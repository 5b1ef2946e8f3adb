"""Sensirion SEN5x."""
