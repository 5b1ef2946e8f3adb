"""Other systems' formats: the templates that the `http` and `mqtt` sinks fill in as they send."""
