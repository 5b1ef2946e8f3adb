"""Senseair S8 CO2 sensors."""
