"""Which socket a source means, when its device has both a serial one and another: USB of its own, or I2C."""

from contextlib import closing, suppress
from typing import Any

from tickgate.config.toml.locate import KeyPath
from tickgate.config.toml.tables import Reader
from tickgate.devices.buses.usb_identity import UsbIdentity
from tickgate.devices.recordings.format import RecordingError
from tickgate.devices.recordings.reader import Recording
from tickgate.kit.drivers import Driver, bus_name_of

_SERIAL_KEYS = {"port", "host", "baud", "data_bits", "parity", "stop_bits", "settle", "interface"}
_ADAPTER_KEYS = {"usb_id", "serial_number", "socket"}


def means_twin(reader: Reader, path: KeyPath, table: dict[str, Any], twin: type[Driver]) -> bool:
    """A mistake in a key is left for that key's own check to report."""
    usb_ids = getattr(twin, "usb_ids", ())
    if usb_ids and str(table.get("port", "")).startswith("/dev/hidraw"):
        reader.problems.error((*path, "port"), "this is its own USB socket, which needs no `port`. Remove the key")
    if table.keys() & _SERIAL_KEYS or (not usb_ids and table.keys() & _ADAPTER_KEYS):
        return False
    with suppress(ValueError):
        if "usb_id" in table:
            return UsbIdentity(str(table["usb_id"])).ids()[0] in usb_ids
    if replay := table.get("replay"):
        file = reader.folder_of(path) / str(replay.get("file") if isinstance(replay, dict) else replay)
        with suppress(RecordingError, ValueError), closing(Recording(file, {})) as recording:
            return recording.header.bus == bus_name_of(twin)
    return True
