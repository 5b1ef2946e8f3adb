"""MQTT: a connection to a broker, and the uplink that publishes records over it."""
