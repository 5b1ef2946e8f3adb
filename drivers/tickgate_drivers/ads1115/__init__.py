"""Texas Instruments ADS1115."""
