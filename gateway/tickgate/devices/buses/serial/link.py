"""Drivers on a serial port."""

import asyncio
from typing import TYPE_CHECKING, Any, NoReturn, cast

from tickgate.devices.buses.links import Asker, Listener, OutputLink, PolledLink
from tickgate.devices.buses.registry import Linker
from tickgate.devices.buses.serial.address import SerialAddress
from tickgate.devices.buses.serial.identity import SerialHardware, port_age_s
from tickgate.devices.buses.serial.port import SerialPort, shared_port
from tickgate.kit import BadFrame, SerialDriver, SerialStreamDriver, Unreachable
from tickgate.kit.drivers import request_of
from tickgate.kit.framers import drop_partial, listen_for_strays

if TYPE_CHECKING:
    from tickgate.kit import SerialOutput

_HEADER_PINS = "On a Pi 5, /dev/serial0 is the debug socket, and the header's pins are /dev/ttyAMA0."


class SerialStreamLink:
    def __init__(self, port: SerialPort, driver: SerialStreamDriver) -> None:
        self._port, self._driver = port, driver

    async def listen(self, listener: Listener) -> NoReturn:
        framer = listen_for_strays(self._driver.framer(), self._driver.report_skipped)

        def on_bytes(data: bytes) -> None:
            try:
                frames = framer.feed(data)
                if is_theirs := self._port.is_outputs_frame:
                    frames = [frame for frame in frames if isinstance(frame, BadFrame) or not is_theirs(frame)]
                listener.on_frames(frames, data)
            except Exception as error:  # A driver's bug. The source reports it, and starts over with a new framer.
                if not subscriber.lost.done():
                    subscriber.lost.set_exception(error)

        try:
            async with self._port.subscribe(on_bytes, listener.is_busy) as subscriber:
                if subscriber.joined_midstream:
                    framer.join_midstream()
                listener.on_open(_if_silent(self._port))
                if request := request_of(self._driver):
                    cast(Asker, listener).on_askable(lambda: self._port.write(request))
                raise Unreachable(await subscriber.lost)
        except asyncio.CancelledError:  # Silence, which reopening cures only if every sharer lets go.
            if not self._port.outputs:  # Reopening restarts many boards, and their relays would drop.
                self._port.hang_up("another source on it heard nothing; opening it again.")
            raise
        finally:
            drop_partial(framer)


def _if_silent(port: SerialPort) -> str:
    if port.is_on_network:
        return f"{port.name} takes the connection, so check the bridge's serial side, and its baud rate."
    return _HEADER_PINS if port.name == "/dev/serial0" else ""


class SerialLinker(Linker):
    def plugged_s(self, address: SerialAddress) -> float | None:
        return port_age_s(address, self.buses.machine.hardware(SerialHardware))

    def polled(self, driver: SerialDriver, address: SerialAddress) -> PolledLink:
        port = shared_port(self.buses, address, driver.serial)
        if driver._holds_dialogues:
            from tickgate.devices.buses.serial.dialogue import DialogueLink

            return DialogueLink(port, cast(Any, driver))
        from tickgate.devices.buses.serial.polled import SerialLink

        return SerialLink(port, driver)

    def output(self, driver: "SerialOutput", address: SerialAddress) -> OutputLink:
        from tickgate.devices.buses.serial.output import SerialOutputLink

        return SerialOutputLink(shared_port(self.buses, address, driver.serial), driver)

    def streaming(self, driver: SerialStreamDriver, address: SerialAddress) -> SerialStreamLink:
        return SerialStreamLink(shared_port(self.buses, address, driver.serial), driver)
