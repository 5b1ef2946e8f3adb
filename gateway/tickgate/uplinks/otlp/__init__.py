"""The `otlp` sink type."""
