"""Bosch BME680 and BME688."""
