"""The `thingsboard` sink type."""
