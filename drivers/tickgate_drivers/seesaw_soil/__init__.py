"""Adafruit STEMMA soil sensor."""
