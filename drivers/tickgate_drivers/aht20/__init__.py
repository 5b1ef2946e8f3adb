"""Aosong AHT20 and AHT10."""
