"""ZyAura USB CO2 monitors."""
