"""Any Modbus unit."""
