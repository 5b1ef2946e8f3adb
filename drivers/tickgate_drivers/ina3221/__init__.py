"""Texas Instruments INA3221."""
