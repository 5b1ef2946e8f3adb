"""Sensirion SPS30, on I2C."""
