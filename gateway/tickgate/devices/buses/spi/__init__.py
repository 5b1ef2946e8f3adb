"""SPI, through the kernel's spidev."""
