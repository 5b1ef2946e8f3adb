"""One simulated device: its model, the world around it, and what is wrong with it."""

import dataclasses
import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import UTC, datetime
from random import Random
from typing import Any

from tickgate.config.driver_files import load_model
from tickgate.config.plan import OutputPlan, SourcePlan
from tickgate.config.plugins import BrokenPlugin
from tickgate.core import Clock
from tickgate.devices.sources.endings import CannotSimulate
from tickgate.kit import Driver, Field, Value
from tickgate.sim.hardware.terminals import Terminals
from tickgate.sim.virtual_time import VirtualClock

_DAY_S = 86400
_COOLEST_S = 3 * 3600
_DAMAGED_SHARE = 0.5  # Of the transfers on a noisy line.


class SeededWorld:
    def __init__(self, part: SourcePlan, seed: int, clock: Clock, true_time_ns: Callable[[], int]) -> None:
        self.random = Random(f"{seed}/{part.name}")
        self.terminals = Terminals(clock)
        self._true_time_ns = true_time_ns  # The sun does not follow the gateway's clock.
        self.outputs: dict[Hashable, Mapping[str, Any]] = {}
        self._clock = clock
        self.surround(part)

    def surround(self, part: SourcePlan) -> None:
        self.options = options_of(part.driver)
        self.script: dict[str, Value] = dict(part.simulation.values)
        declared = {} if isinstance(part, OutputPlan) else part.raw_fields
        only_scripted = {name: Field() for name in self.script if name not in declared}
        self.fields: Mapping[str, Field] = {**declared, **only_scripted}

    def now(self) -> float:
        return self._clock.monotonic()

    def utc(self) -> datetime:
        return datetime.fromtimestamp(self._true_time_ns() / 1e9, UTC)

    def level(self, name: str, typical: float, swing: float = 0.0, noise: float = 0.0) -> float:
        scripted = self.script.get(name)
        if isinstance(scripted, int | float):
            return scripted
        day_angle = 2 * math.pi * (self._true_time_ns() / 1e9 - _COOLEST_S) / _DAY_S
        return typical - swing * math.cos(day_angle) + self.random.gauss(0.0, noise)

    def scripted(self, name: str) -> Value | None:
        return self.script.get(name)

    def drive(self, channel: Hashable, setting: bool | float | None, for_s: float | None = None) -> None:
        self.terminals.drive(channel, setting, for_s)

    def driven(self, channel: Hashable) -> bool | float | None:
        return self.terminals.level(channel)


def options_of(driver: Driver) -> Mapping[str, Any]:
    fields: tuple[dataclasses.Field[Any], ...] = dataclasses.fields(driver) if dataclasses.is_dataclass(driver) else ()
    return {field.name: getattr(driver, field.name) for field in fields}


class Device:
    def __init__(
        self,
        source: SourcePlan,
        seed: int,
        clock: Clock,
        true_time_ns: Callable[[], int],
        outputs: Iterable[OutputPlan] = (),
    ) -> None:
        """`source` is the part whose table sets it up: for a board of outputs alone, the first of those."""
        self.source = source
        self.world = SeededWorld(source, seed, clock, true_time_ns)
        self.serve(source, outputs)
        self.model: Any = None  # None while unplugged.
        self.on_unplug: Callable[[], None] = lambda: None
        self.on_script: Callable[[], None] = lambda: None
        self.is_noisy = self.is_removed = False
        self.hung_until = -math.inf  # Monotonic.
        self._clock = clock
        self._noise = Random(f"{seed}/{source.name}/noise")  # Apart from the world's, whose values stay as they were.
        try:
            self._model_type = load_model(source.driver)
        except BrokenPlugin as error:
            raise CannotSimulate(f"{source.bus_user.label}: {error}") from None
        self.plug_in()

    def serve(self, source: SourcePlan, outputs: Iterable[OutputPlan]) -> None:
        """Take up the tables of a reloaded graph. The model goes on as it is."""
        if source.fingerprint != self.source.fingerprint:
            self.world.surround(source)
        self.source, self._model_options = source, dict(source.simulation.model_options)
        for output in outputs:
            self.world.outputs[output.driver.channel] = options_of(output.driver)
            self._model_options = output.simulation.model_options | self._model_options

    def plug_in(self) -> None:
        """Power it up afresh."""
        if self._model_type is not None:
            self.model = self._model_type(self.world, **self._model_options)

    def unplug(self) -> None:
        self.model = None
        self.world.terminals.lose_power()
        self.on_unplug()

    def remove(self) -> None:
        """For good, and its faults with it."""
        self.is_removed, self.is_noisy, self.hung_until = True, False, -math.inf
        self.model = None
        self.on_unplug()

    @property
    def is_hung(self) -> bool:
        return self._clock.monotonic() < self.hung_until

    def block(self, seconds: float) -> None:
        """Let time pass, on the thread of a blocking call."""
        (self._clock.block if isinstance(self._clock, VirtualClock) else time.sleep)(seconds)

    def block_while_hung(self) -> bool:
        """On the thread of a blocking call. Whether it was hung."""
        left_s = self.hung_until - self._clock.monotonic()
        if left_s > 0 and isinstance(self._clock, VirtualClock):
            self._clock.block(max(0.0, left_s - self._clock.blocked_s))  # One call may meet the same hang twice.
        elif left_s > 0:
            while self.is_hung:
                time.sleep(0.05)
        return left_s > 0

    def through_noise(self, data: bytes, *, keeps_length: bool = True) -> bytes:
        """With a bit flipped; or, on a line that has no packets, bytes lost or added."""
        if not self.is_noisy or not data or self._noise.random() >= _DAMAGED_SHARE:
            return data
        noise = self._noise
        at = noise.randrange(len(data))
        flipped = bytes([data[at] ^ 1 << noise.randrange(8)])
        damage = flipped if keeps_length else noise.choice([flipped, b"", noise.randbytes(noise.randint(2, 16))])
        return data[:at] + damage + data[at + 1 :]
