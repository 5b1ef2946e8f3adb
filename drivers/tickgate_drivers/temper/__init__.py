"""PCsensor TEMPer USB thermometers."""
