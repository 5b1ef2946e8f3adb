"""InvenSense MPU-6050."""
