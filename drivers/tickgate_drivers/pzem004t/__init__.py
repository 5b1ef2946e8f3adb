"""Peacefair PZEM-004T, version 3."""
