"""Microchip MCP9808."""
