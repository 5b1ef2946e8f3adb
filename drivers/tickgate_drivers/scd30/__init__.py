"""Sensirion SCD30."""
