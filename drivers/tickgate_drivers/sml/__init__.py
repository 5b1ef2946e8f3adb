"""Electricity meters that speak SML."""
