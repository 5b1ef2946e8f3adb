"""The USB ids of UPSes that are known to be HID Power Devices, as Network UPS Tools lists them."""

_PRODUCTS = {
    0x051D: "0002 0003 0004 0000",  # APC
    0x0764: "0005 0501 0601",  # CyberPower
    0x0463: "0001 ffff",  # Eaton
    0x09AE: (  # Tripp Lite
        "1003 1007 1008 1009 1010 1330 2005 2007 2008 2009 2010 2011 2012 2013 2014 3008 3009 3010 3011 3012 3013 "
        "3014 3015 3016 3024 4001 4002 4003 4004 4005 4006 4007 4008"
    ),
    0x03F0: "1f06 1f08 1f09 1f0a 1fe0 1fe1 1fe2 1fe3 1fe5 1fe6 1fe7 1fe8",  # HP
    0x047C: "ffff",  # Dell
    0x04B3: "0001",  # IBM
    0x0592: "0004",  # Powerware
    0x05DD: "041b a011 a0a0",  # Delta
    0x06DA: "ffff",  # Phoenixtec
    0x0D9F: "0004 00a2 00a3 00a4 00a5 00a6",  # Powercom
    0x1CB0: "0032 0038",  # Legrand
    0x2B2D: "ffff",  # AEG
    0x2E66: "0101 0201 0202 0203 0300 0302",  # Salicru
}
USB_IDS = tuple((vendor, int(product, 16)) for vendor, products in _PRODUCTS.items() for product in products.split())

BATTERY_VOLTS_TOO_HIGH = {"0764:0501": 1.5, "09ae:": 10.0}
"""By how an id starts: the factor by which some of those units overstate their battery's voltage."""
