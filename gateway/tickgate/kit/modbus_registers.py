"""Where a value lies among a Modbus unit's registers."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

from tickgate.kit.layout import Order, Quantity, Type
from tickgate.kit.options import OptionError, option
from tickgate.readings.fields import Field, Value

BIT_FUNCTIONS = (1, 2)
MAX_COUNT = 125
TABLE_DIGITS = {1: 0, 2: 1, 3: 4, 4: 3}
"""The digit with which manuals begin the numbers of each function's table."""

_ADDRESSES = 65536
_MAX_EXPONENT = 10  # As in SunSpec, where a scale factor beyond it, such as 0x8000, means "no value".
_SWAPPED = ("badc", "dcba", "little")  # The orders in which a register's low byte comes first.
_NOT_FOR_TEXT = ("bits", "no_value", "labels", "flags", "unit", "typical")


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
