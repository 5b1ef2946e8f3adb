"""Ultrasonic distance sensors with a serial port."""
