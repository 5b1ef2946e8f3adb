"""Texas Instruments INA226."""
