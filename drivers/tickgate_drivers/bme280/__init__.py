"""Bosch BME280 and BMP280."""
