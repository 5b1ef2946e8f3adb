"""JBD battery management boards."""
