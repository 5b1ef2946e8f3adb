"""NMEA 0183 satellite receivers and boat instruments."""
