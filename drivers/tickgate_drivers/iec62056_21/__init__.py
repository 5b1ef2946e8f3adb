"""Meters that speak IEC 62056-21."""
