"""Lines of text from a microcontroller."""
