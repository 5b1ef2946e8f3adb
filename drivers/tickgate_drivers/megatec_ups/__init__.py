"""USB UPSes that speak the Megatec protocol."""
