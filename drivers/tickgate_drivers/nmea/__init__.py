"""NMEA 0183 satellite receivers."""
