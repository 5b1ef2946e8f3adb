"""A sensor gateway: drivers, a bounded graph runtime, and uplinks behind a spool."""
