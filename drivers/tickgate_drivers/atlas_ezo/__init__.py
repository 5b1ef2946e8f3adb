"""Atlas Scientific EZO circuits."""
