"""UPSes of the USB HID Power Device class."""
