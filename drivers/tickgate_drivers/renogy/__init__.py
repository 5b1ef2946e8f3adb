"""Renogy solar charge controllers."""
