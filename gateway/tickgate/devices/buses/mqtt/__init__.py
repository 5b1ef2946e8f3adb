"""Other makers' devices, heard through an MQTT broker. Its one driver is `mqtt_json`."""
