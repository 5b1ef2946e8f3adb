"""Home Assistant: each source is a device, and each field an entity, by MQTT discovery."""
