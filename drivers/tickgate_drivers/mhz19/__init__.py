"""Winsen MH-Z19 CO2 sensors."""
