import struct
from dataclasses import dataclass
from math import ceil

from tickgate.kit import BadFrame, Framer, NoReply, Serial, SerialDriver, Value, Values, option, state
from tickgate_drivers._bms import CELSIUS, flow, numbered, pack_fields
from tickgate_drivers._replies import replies_to
from tickgate_drivers.daly_bms import frames
from tickgate_drivers.daly_bms.frames import CELLS, COUNTS, PACK, TEMPERATURES

_MAX_CELLS, _MAX_PROBES = 48, 16
_CELLS_A_FRAME, _PROBES_A_FRAME = 3, 7
_ZERO_AMPS = 30_000
_SILENCE_S, _FRAME_S, _GAP_S = 0.5, 0.015, 0.02
_CLEAR_A, _SURE_READINGS = 1.0, 3  # The current can turn between two requests.


@dataclass
class DalyBms(SerialDriver):
    """Daly battery management boards with the A5 protocol: charge, current and each cell.

    `current` and `power` are negative on discharge. Firmwares differ in that, so the driver learns the sign from the
    board's own `state`. A board that sleeps is silent until current flows.
    """

    invert_current: bool | None = option(None, help="true if the board's current is positive on discharge")
    cells: int | None = option(None, help="By default, as many as the board says", min=1, max=_MAX_CELLS)
    probes: int | None = option(None, help="The same, for temperature probes", min=0, max=_MAX_PROBES)
    sender: int = option(0x40, help="What it asks as: 0x40, or 0x80 on the Bluetooth socket", min=0x20, max=0x8F)

    fields = pack_fields(_MAX_CELLS, _MAX_PROBES) | dict.fromkeys(("max_temperature", "min_temperature"), CELSIUS)
    fields |= dict.fromkeys(("state", "max_cell", "min_cell"), state())
    default_timeout_s = 8.0
    checked_against = "real bytes"
    simulator = "tickgate_drivers.daly_bms.sim:DalyBmsModel"
    _decodes_replies = True

    def __post_init__(self) -> None:
        self._cells, self._probes = self.cells, self.probes
        self._is_inverted, self._agreements, self._wrong_way = bool(self.invert_current), 0, 0

    async def read(self, port: Serial) -> Values:
        if not (values := await self._ask(port, PACK) or await self._ask(port, PACK)):
            fix = "Check the wiring, and wake it with a load or a charger. Newer boards may speak only Modbus"
            raise NoReply(f"the BMS does not answer. {fix}")
        for command in frames.PLAIN_REPLIES:
            if command != frames.TEMPERATURE_RANGE or self._probes != 0:
                values |= await self._ask(port, command)
        values |= await self._ask(port, CELLS, self._cells or _MAX_CELLS, _CELLS_A_FRAME, _MAX_CELLS)
        if self._probes:
            values |= await self._ask(port, TEMPERATURES, self._probes, _PROBES_A_FRAME, _MAX_PROBES)
        return {**values, **self._directed(values)}

    async def _ask(
        self, port: Serial, command: int, items: int = 1, in_a_frame: int = 1, most_items: int = 1
    ) -> dict[str, Value | None]:
        count = ceil(items / in_a_frame)

        def is_wanted(frame: bytes) -> bool:
            return frame[1] < frames.FIRST_HOST and frame[2] == command and (most_items == 1 or 0 < frame[4] <= count)

        replies = await replies_to(
            port, frames.request(self.sender, command), self.framer(), is_wanted, _SILENCE_S, count
        )
        await port.sleep(_GAP_S + _FRAME_S * (ceil(most_items / in_a_frame) - count))  # Frames of padding may follow.
        if replies and len(replies) < count and (command != CELLS or self._cells):
            raise BadFrame(f"only {len(replies)} of {count} frames came. Check the wiring, `cells` and `probes`")
        return {name: value for reply in replies for name, value in (self.decode(reply) or {}).items()}

    def framer(self) -> Framer:
        return frames.framer()

    def decode(self, frame: bytes) -> Values | None:
        command, data = frame[2], frame[4:12]
        if frame[1] >= frames.FIRST_HOST:
            return None
        if command == COUNTS:
            self._cells = self.cells or min(data[0], _MAX_CELLS)
            self._probes = min(data[1], _MAX_PROBES) if self.probes is None else self.probes
        own = {PACK: self._pack, CELLS: self._cell_voltages, TEMPERATURES: self._temperatures}
        decode = own.get(command) or frames.PLAIN_REPLIES.get(command)
        return decode(data) if decode else None

    def _pack(self, data: bytes) -> Values:
        volts, current, charge = struct.unpack(">H2xHH", data)
        if not current:  # It has just woken, and its zeros are no measurements.
            known = {"voltage": volts / 10 or None, "state_of_charge": charge / 10 or None}
            return known | {"current": None, "power": None}
        tenths = _ZERO_AMPS - current if self._is_inverted else current - _ZERO_AMPS
        return flow(volts / 10, tenths / 10) | {"state_of_charge": charge / 10}

    def _cell_voltages(self, data: bytes) -> Values:
        before = _CELLS_A_FRAME * (data[0] - 1)
        millivolts = struct.unpack_from(">3H", data, 1)[
            : max(0, (self._cells or _MAX_CELLS) - before) if data[0] else 0
        ]
        cells = numbered("cell_voltages", (each / 1000 for each in millivolts), before + 1)
        return {name: volts for name, volts in cells.items() if volts or self._cells}  # Or a zero may be padding.

    def _temperatures(self, data: bytes) -> Values | None:
        if self._probes is None:
            self.report_skipped("frame of temperatures", data, "Its spare bytes look like probes, so set `probes`.")
            return None
        before = _PROBES_A_FRAME * (data[0] - 1)
        probes = data[1:][: max(0, self._probes - before) if data[0] else 0]
        return numbered("temperatures", map(frames.celsius, probes), before + 1)

    def _directed(self, values: Values) -> Values:
        """What to change in a reading whose current goes against the board's own state."""
        amps, sign = values["current"], {"charging": 1, "discharging": -1}.get(str(values.get("state")))
        if not isinstance(amps, float) or not sign:
            return {}
        is_clear = abs(amps) >= _CLEAR_A
        if sign * amps >= 0:
            self._agreements, self._wrong_way = min(self._agreements + is_clear, _SURE_READINGS), 0
        elif self.invert_current is not None:
            self._wrong_way += is_clear
            if self._wrong_way >= _SURE_READINGS:
                advice = "The current has the wrong sign. Remove the key `invert_current`."
                self.report_skipped("contradiction", f"{values['state']} at {amps:+} A", advice)
        elif not self._agreements:
            self._is_inverted = not self._is_inverted
            return {name: -value for name in ("current", "power") if isinstance(value := values[name], float)}
        elif is_clear:
            self._agreements -= 1
            return {"current": None, "power": None}
        return {}
