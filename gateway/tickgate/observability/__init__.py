"""Logs, metrics and traces behind the runtime's hooks."""
