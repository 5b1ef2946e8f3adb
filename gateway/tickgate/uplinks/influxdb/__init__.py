"""The `influxdb` sink type."""
