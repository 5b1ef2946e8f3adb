"""Sensors that the kernel's Industrial I/O drivers read."""
