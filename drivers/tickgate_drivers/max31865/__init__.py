"""Maxim MAX31865."""
