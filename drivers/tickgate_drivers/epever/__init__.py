"""EPEver solar charge controllers."""
