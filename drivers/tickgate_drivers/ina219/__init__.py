"""Texas Instruments INA219."""
