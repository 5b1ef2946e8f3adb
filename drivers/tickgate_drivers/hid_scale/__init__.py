"""USB postal and shop scales."""
