"""The `sparkplug` sink type."""
