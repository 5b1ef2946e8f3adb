"""The drivers that ship with tickgate, a folder for each device."""
