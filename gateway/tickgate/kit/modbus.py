"""Drivers of Modbus units. They see registers; the bus owns framing, turns and deadlines, over RTU and TCP alike."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal, Protocol

from tickgate.kit.drivers import REFUSED_REGISTER, SerialDevice, Values
from tickgate.kit.errors import DeviceError
from tickgate.kit.layout import Order, Quantity, Type
from tickgate.kit.options import OptionError, option
from tickgate.readings.fields import MAX_FIELDS, MAX_NAME_CHARS, Field, Value

BIT_FUNCTIONS = (1, 2)
MAX_COUNT = 125
TABLE_DIGITS = {1: 0, 2: 1, 3: 4, 4: 3}
"""The digit with which manuals begin the numbers of each function's table."""

UNIT_ID_HELP = 'The unit\'s address on the line. A range such as "1-12" makes a source of each.'

_ADDRESSES = 65536
_MAX_EXPONENT = 10  # As in SunSpec, where a scale factor beyond it, such as 0x8000, means "no value".
_SWAPPED = ("badc", "dcba", "little")  # The orders in which a register's low byte comes first.
_NOT_FOR_TEXT = ("bits", "no_value", "labels", "flags", "unit", "typical")
_EXCEPTIONS = {
    1: "it has no such function. Try the other of `function` 3 and 4",
    2: "it has no such address. `tickgate modbus probe` finds the right one",
    3: "it will not give that many at once. Check `type`, or lower `max_count`",
    4: "it reports a failure of its own",
    6: "it is busy",
}


class ModbusException(DeviceError):
    """The unit answered, and refused. `code` is the protocol's exception code."""

    def __init__(self, code: int, refused: str = "the request was refused", *, cause: str = "") -> None:
        super().__init__(f"{refused} with exception {code}: {cause or _EXCEPTIONS.get(code, 'see its manual')}.")
        self.code = code


class Modbus(Protocol):
    """One unit. Each call is one request, so the line is free for other units between calls."""

    async def read(self, function: int, address: int, count: int) -> bytes:
        """Two bytes for each register; or, for functions 1 and 2, eight bits to a byte, the first lowest."""


class WritableModbus(Modbus, Protocol):
    """One unit, as an output's driver has it. A source's has no `write`."""

    async def write(self, function: int, address: int, count: int, data: bytes) -> None:
        """Returns once the unit has answered. For functions 15 and 16, `data` is laid out as `read` gives it. For 5
        and 6 it is the two bytes of the value, and `count` is 1."""


@dataclass
class ModbusDriver(SerialDevice, ABC):
    _bus_name = "modbus"
    _read_mode = "polled"

    unit_id: int = option(1, help=UNIT_ID_HELP, min=0, max=255)

    default_timeout_s: ClassVar[float] = 0.5
    """For each reply, beyond its time on the wire. Waiting for the line does not count."""

    default_pause_s: ClassVar[float] = 0.0
    default_settle_s: ClassVar[float] = 0.0

    def _board_number(self) -> tuple[Hashable]:
        return (self.unit_id,)

    @abstractmethod
    async def read(self, unit: Modbus) -> Values: ...

    def _known_requests(self) -> list[tuple[int, int, int]]:
        """The function, address and count of each request of a reading, if they are known before it runs."""
        return []


@dataclass
class Register(Quantity):
    type: Literal[Type, "string"] = option(  # type: ignore[assignment]
        "uint16", help="A `bool` is a word, or the part of it in `bits`, that is not zero. A `string` needs `length`."
    )
    register: int | None = option(None, help="As manuals number it, from 1: 30001 or 40001, for example.", min=1)
    address: int | None = option(None, help="As on the wire, from 0.", min=0, max=_ADDRESSES - 1)
    function: int | None = option(None, help="1 coil, 2 discrete input, 3 holding, 4 input register.", min=1, max=4)
    _: KW_ONLY
    length: int | None = option(None, help="Of a string, in registers of two characters each.", min=1, max=MAX_COUNT)
    scale_register: int | None = option(None, help="Where the unit gives a power of ten, as `register` counts.", min=1)
    scale_address: int | None = option(None, help="The same, as `address` counts.", min=0, max=_ADDRESSES - 1)

    def __post_init__(self) -> None:
        self._check_text()
        super().__post_init__()
        if (self.register is None) == (self.address is None):
            raise ValueError("give either `register`, as in 30001, or `address`, which counts from 0")
        if self.size == 1:
            raise OptionError("type", "a register has 16 bits. For one byte, give a 16-bit type and `bits = [0, 7]`")
        function, self.start = self.function, self.address or 0
        if self.register is not None:
            function, self.start = _locate(self.register, self.function)
        self.table = function or 0  # The function that reads it; 0 until a map has supplied its default.
        if function in BIT_FUNCTIONS and (self.type not in ("bool", "uint16") or self.bits or self.flags):
            key = "bits" if self.bits else "flags" if self.flags else "type"
            raise OptionError(key, "a coil or a discrete input is one bit")
        self.end = self.start + self.size // 2
        if self.end > _ADDRESSES:
            raise ValueError(f"it runs past the last address, {_ADDRESSES - 1}")
        self._scale_at = self._locate_scale()
        scale_at = self.start if self._scale_at is None else self._scale_at
        self._reach = min(self.start, scale_at), max(self.end, scale_at + 1)  # What one request must cover.
        if self._reach[1] - self._reach[0] > MAX_COUNT:
            raise OptionError(self._scale_key, f"it is too far away to share a request of {MAX_COUNT} with its value")

    def _check_text(self) -> None:
        if (self.type == "string") != (self.length is not None):
            raise OptionError("length", 'type = "string" goes with `length`, in registers of two characters each')
        if self.length:
            if key := next((key for key in _NOT_FOR_TEXT if getattr(self, key)), None):
                raise OptionError(key, "is not for a string")
            if (self.scale, self.offset) != (1, 0) or self.kind not in (None, "state", "event"):
                raise OptionError("type", "a string has no `scale` or `offset`, and its kind is state or event")

    @property
    def _scale_key(self) -> str:
        return "scale_address" if self.scale_register is None else "scale_register"

    def _locate_scale(self) -> int | None:
        at, key = self.scale_address, self._scale_key
        if at is None and self.scale_register is None:
            return None
        if (at is None) != (self.address is None) or (at is not None and self.scale_register is not None):
            raise OptionError(key, "`scale_register` goes with `register`, and `scale_address` with `address`")
        if self.type in ("bool", "string") or self.labels or self.flags or self.table in BIT_FUNCTIONS:
            raise OptionError(key, "only a number has a scale factor")
        if self.scale_register is not None:
            try:
                at = _locate(self.scale_register, self.table)[1]
            except OptionError:
                raise OptionError(key, f"it must be in the same table as register {self.register}") from None
        if at in range(self.start, self.end):
            raise OptionError(key, "that is the value's own register")
        return at

    @property
    def size(self) -> int:
        return 2 * self.length if self.length else super().size

    @property
    def field(self) -> Field:
        return replace(super().field, kind=self.kind or "state") if self.length else super().field

    def with_defaults(self, function: int, order: Order) -> "Register":
        function = self.table or function
        where: dict[str, Any] = {"register": None, "address": self.start, "function": function}
        where |= {"scale_register": None, "scale_address": self._scale_at}
        if function not in BIT_FUNCTIONS:
            return replace(self, **where, order=self.order or order)
        return replace(replace(self, **where, order="abcd"), type="uint16" if self.labels else "bool")

    def pick(self, reply: bytes, start: int) -> Value | None:
        """Its value in the reply to a request that began at `start`."""
        at = self.start - start
        if self.table in BIT_FUNCTIONS:
            return self.decode(bytes([0, reply[at // 8] >> at % 8 & 1]))
        data = reply[2 * at : 2 * at + self.size]
        if self._scale_at is None:
            return self.decode(data)
        at = self._scale_at - start
        exponent = int.from_bytes(self._by_register(reply[2 * at : 2 * at + 2]), signed=True)
        return self._decode(data, self.scale * 10.0**exponent) if abs(exponent) <= _MAX_EXPONENT else None

    def decode(self, data: bytes) -> Value | None:
        if not self.length:
            return super().decode(data)
        text = self._by_register(data).partition(b"\0")[0].rstrip(b"\xff")  # Unwritten memory reads as FF.
        return text.decode(errors="replace").strip() or None

    def encode(self, value: Value) -> bytes:
        if not self.length:
            return super().encode(value)
        return self._by_register(str(value).encode()[: self.size].ljust(self.size, b"\0"))

    def _by_register(self, data: bytes) -> bytes:
        """High byte first. The order of a number's words says nothing of a text's."""
        return bytes(data[at ^ 1] for at in range(len(data))) if self.order in _SWAPPED else data


def _locate(register: int, function: int | None) -> tuple[int, int]:
    """The function and address of a manual's number."""
    if register < 10_000:
        if function is None:
            fix = "Give `function` too (1 for a coil), or `address` if the manual counts from 0"
            raise OptionError("register", f"{register} does not say which table it is in. {fix}")
        return function, register - 1
    digit, number = divmod(register, 10_000 if register < 100_000 else 100_000)
    implied = next((each for each, first in TABLE_DIGITS.items() if first == digit), None)
    if implied is None or not 1 <= number <= _ADDRESSES:
        raise OptionError("register", "numbers run from 10001, 30001 or 40001. Give any other as `address`")
    if function not in (None, implied):
        fix = "If the manual means that very address, give it as `address`"
        raise OptionError("function", f"register {register} is read by function {implied}. {fix}")
    return implied, number - 1


@dataclass(frozen=True)
class Request:
    """Registers of one table, in order of address, that are read together."""

    registers: tuple[tuple[str, Register], ...]

    @property
    def span(self) -> tuple[int, int, int]:
        """Function, address and count."""
        first = self.registers[0][1]
        start = first._reach[0]
        return first.table, start, max(register._reach[1] for _, register in self.registers) - start

    def split(self) -> list["Request"]:
        """At its gaps, or else in half. Itself alone if it cannot be made smaller. No value leaves its scale factor."""
        runs = _plan(dict(self.registers), 0, MAX_COUNT)
        reaches = sorted({register._reach for _, register in self.registers})
        if len(runs) > 1 or len(reaches) == 1:
            return runs
        cut = sum(register._reach < reaches[len(reaches) // 2] for _, register in self.registers)
        return [Request(self.registers[:cut]), Request(self.registers[cut:])]


def _plan(registers: Mapping[str, Register], max_gap: int, max_count: int) -> list[Request]:
    requests: list[Request] = []
    for name, register in sorted(registers.items(), key=lambda item: (item[1].table, item[1]._reach)):
        function, start, count = requests[-1].span if requests else (0, 0, 0)
        is_near = register._reach[0] - (start + count) <= max_gap and register._reach[1] - start <= max_count
        neighbours = requests.pop().registers if function == register.table and is_near else ()
        requests.append(Request((*neighbours, (name, register))))
    return requests


def fixed(value: Any) -> Any:
    """Makes an option of ModbusMap a subclass's own data: `registers: dict[str, Register] = fixed({...})`."""
    return dataclasses.field(init=False, default_factory=lambda: value)


@dataclass(kw_only=True)
class ModbusMap(ModbusDriver):
    """A unit that is described by its registers."""

    registers: dict[str, Register] = option(help='Each field, as in voltage = { register = 30001, type = "float32" }.')
    function: int = option(3, help="Of the registers that give only an `address`.", min=1, max=4)
    order: Order = option("abcd", help="Of the bytes, for registers that give none: abcd, cdab, badc or dcba.")
    max_gap: int = option(8, help="How many unwanted registers one request may span.", min=0, max=MAX_COUNT)
    max_count: int = option(64, help="The most registers in one request.", min=1, max=MAX_COUNT)

    simulator: ClassVar[str | None] = "tickgate.kit.modbus_model:ModbusModel"

    def __post_init__(self) -> None:
        if not 0 < len(self.registers) <= MAX_FIELDS:
            raise OptionError("registers", f"give 1 to {MAX_FIELDS} registers")
        given, self.registers = self.registers, {}
        for written, register in given.items():
            name = self.field_name(written)
            if not 0 < len(name) <= MAX_NAME_CHARS or name in self.registers:
                raise OptionError("registers", f"each needs a name of its own, of 1 to {MAX_NAME_CHARS} characters")
            if (count := register._reach[1] - register._reach[0]) > self.max_count:
                how = "alone" if register._scale_at is None else "with its scale factor"
                raise OptionError("max_count", f'"{name}" {how} takes {count} registers. Raise it to that')
            self.registers[name] = register.with_defaults(self.function, self.order)
        self.fields = {name: register.field for name, register in self.registers.items()}
        self.requests = _plan(self.registers, self.max_gap, self.max_count)

    def _known_requests(self) -> list[tuple[int, int, int]]:
        return [request.span for request in self.requests]

    async def read(self, unit: Modbus) -> Values:
        """A register that the unit refuses has no value. The reading fails only if it refuses them all."""
        values: dict[str, Value | None] = dict.fromkeys(self.registers)
        refusals: list[tuple[Request, ModbusException]] = []
        waiting, asked = self.requests[::-1], []
        while waiting:
            request = waiting.pop()
            function, start, count = request.span
            try:
                reply = await unit.read(function, start, count)
                values |= {name: register.pick(reply, start) for name, register in request.registers}
            except ModbusException as refusal:
                if refusal.code not in (1, 2, 3):
                    raise
                if refusal.code != 1 and len(parts := request.split()) > 1:
                    waiting += parts[::-1]
                    continue
                refusals.append((request, refusal))
            asked.append(request)
        if len(refusals) == len(asked):  # It may be starting up, so this teaches nothing about its gaps.
            raise refusals[0][1]
        for request, cause in refusals:
            for name, _ in request.registers:
                self.report_skipped(REFUSED_REGISTER, name, str(cause))
        self.requests = asked
        return values
