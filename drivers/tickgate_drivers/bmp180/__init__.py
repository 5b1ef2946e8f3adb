"""Bosch BMP180 and BMP085."""
