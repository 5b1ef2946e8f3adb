"""Backing a gateway up, restoring it, and renaming its parts."""
