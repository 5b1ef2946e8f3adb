"""The machine that the gateway runs on."""
