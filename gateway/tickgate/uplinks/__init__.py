"""The sink node, and the uplinks that it delivers through."""
