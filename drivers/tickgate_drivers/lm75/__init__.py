"""The LM75 and its kin."""
