"""Bosch BMP388 and BMP390."""
