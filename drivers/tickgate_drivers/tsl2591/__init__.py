"""ams TSL2591."""
