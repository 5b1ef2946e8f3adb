"""Sensors that the kernel's hardware monitoring drivers read."""
