"""HTTP, for the uplinks that speak it."""
