"""DS18B20 1-Wire thermometers."""
