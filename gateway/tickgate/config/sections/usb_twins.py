"""Which socket a source means, when its device has both a serial one and a USB one of its own."""

from contextlib import closing, suppress
from typing import Any

from tickgate.config.toml.locate import KeyPath
from tickgate.config.toml.tables import Reader
from tickgate.devices.buses.usb_identity import UsbIdentity
from tickgate.devices.recordings.format import RecordingError
from tickgate.devices.recordings.reader import Recording
from tickgate.kit.drivers import UsbDevice

_SERIAL_KEYS = {"port", "host", "baud", "data_bits", "parity", "stop_bits", "settle", "interface"}


def is_on_usb(reader: Reader, path: KeyPath, table: dict[str, Any], twin: type[UsbDevice]) -> bool:
    """A mistake in a key is left for that key's own check to report."""
    if str(table.get("port", "")).startswith("/dev/hidraw"):
        reader.problems.error((*path, "port"), "this is its own USB socket, which needs no `port`. Remove the key")
    if table.keys() & _SERIAL_KEYS:
        return False
    with suppress(ValueError):
        if "usb_id" in table:
            return UsbIdentity(str(table["usb_id"])).ids()[0] in twin.usb_ids
    if replay := table.get("replay"):
        file = reader.folder_of(path) / str(replay.get("file") if isinstance(replay, dict) else replay)
        with suppress(RecordingError, ValueError), closing(Recording(file, {})) as recording:
            return recording.header.bus == "usb"
    return True
