"""Microchip MCP3008."""
