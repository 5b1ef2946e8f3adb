"""A device's faults, as against ours. A message gives the cause and, where there is one, the fix."""


class DeviceError(Exception):
    """The device did not give a reading. The source counts it and tries again."""


class BadFrame(DeviceError):
    """Bytes came, but they are not a reading."""


class NoReply(DeviceError):
    """The bus works, and this device did not answer in time."""


class Unreachable(DeviceError):
    """The port, bus or device cannot be opened, or has gone."""
