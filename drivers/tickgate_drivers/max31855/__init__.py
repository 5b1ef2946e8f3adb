"""Maxim MAX31855."""
