"""The `postgres` sink type."""
