"""HTU21D, Si7021 and SHT21."""
