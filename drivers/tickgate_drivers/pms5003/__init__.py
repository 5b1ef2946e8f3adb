"""Plantower PMS5003 and its kin."""
