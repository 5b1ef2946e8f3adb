"""Smart meters with a P1 port."""
