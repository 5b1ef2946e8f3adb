"""Vishay VEML7700 and VEML6030."""
