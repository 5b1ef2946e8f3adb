"""Texas Instruments TMP102."""
