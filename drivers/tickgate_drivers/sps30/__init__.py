"""Sensirion SPS30, on a serial port."""
