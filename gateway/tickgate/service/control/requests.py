"""What the control socket can ask of a running gateway's parts."""

import asyncio
from typing import Any

from tickgate.config.toml.problems import quote, suggest
from tickgate.delivery.spool.dead_letters import handle_dead_letters
from tickgate.delivery.store.disk import DiskFault
from tickgate.devices.sources.diagnosis import Diagnosis, explain_no_reading
from tickgate.devices.sources.source import Source, with_sensors
from tickgate.devices.sources.streaming import StreamingSource
from tickgate.nodes.commands import Pause, Resume
from tickgate.observability.logging import get_logger
from tickgate.service.control.client import ControlError
from tickgate.service.control.status import skipped_by, values_of
from tickgate.service.gateway import Gateway

MAX_READ_S = 80.0  # Within the client's patience.

_LOOK_EVERY_S = 0.05
_ASK_EVERY_S = 1.0
_TRIES = 3


class StillWarming(ControlError):
    """No reading yet, and no fault."""


async def pause(gateway: Gateway, sources: list[str], paused: bool) -> list[str]:
    """No name means every source."""
    names = [unit for name in sources for unit in gateway.plan.unit_ranges.get(name, [name])]
    chosen = [_find(gateway, name) for name in names] or gateway.topology.sources
    for source in chosen:
        source.obey(Pause() if paused else Resume())
        change = "paused" if paused else "resumed"
        get_logger().info(f"source.{change}", f'source "{source.name}" was {change}', source=source.name)
    return [source.name for source in chosen]


async def read(gateway: Gateway, source: str, timeout_s: float) -> dict[str, Any]:
    """A reading that is taken from now on. It goes through the graph like any other."""
    found, loop = _find(gateway, _reader_of(gateway, source)), asyncio.get_running_loop()

    def count_readings() -> int:
        return sum(each.counts.readings for each in with_sensors([found]) if each.name == source)

    if found.is_paused:
        raise ControlError(f"source {quote(source)} is paused. Run: tickgate resume {found.name}")
    readings, failures = count_readings(), found.health.failures
    ask_at, deadline = loop.time(), loop.time() + min(timeout_s, MAX_READ_S)
    if found.warm_up and gateway.machine.is_isolated:  # Virtual time costs nothing.
        deadline += found.warm_up.duration_s
    elif found.warm_up and found.warm_up.duration_s <= timeout_s:  # Or 30 s would just miss a warm-up of 30 s.
        deadline = min(deadline + found.warm_up.duration_s, ask_at + MAX_READ_S)
    while count_readings() <= readings:
        if (warming := found.warming) and loop.time() + warming.left_s >= deadline and not found.is_failing():
            raise StillWarming(f"source {quote(source)}: {warming.describe()}. Try again then.")
        if found.health.failures >= failures + _TRIES or loop.time() >= deadline:
            if found.is_asleep:
                raise StillWarming(f"source {quote(source)}: {found.health.reason}. Try again then.")
            silence = f"no reading within {timeout_s:g} s. If it warms up or speaks seldom, raise --timeout."
            raise no_reading(found, silence)
        if loop.time() >= ask_at:
            ask_at = loop.time() + _ASK_EVERY_S
            found.ask_for_reading()
        await asyncio.sleep(_LOOK_EVERY_S)
    heard = next(each for each in with_sensors([found]) if each.name == source)
    return reading_of(heard, gateway.machine.clock.monotonic())


async def trace(gateway: Gateway, source: str, after: int | None) -> dict[str, Any]:
    """Its ports were opened with no taps, so only a stream's bytes can be seen."""
    from tickgate.service.control.traces import events_of

    if not isinstance(found := _find(gateway, _reader_of(gateway, source)), StreamingSource):
        fix = "Stop the gateway (the service: sudo systemctl stop tickgate) and try again, or leave out --raw."
        cause = "the running gateway has it, and can show only the bytes of a serial or USB device that talks unasked"
        raise ControlError(f"source {quote(source)}: {cause}. {fix}")
    if found.is_paused:
        raise ControlError(f"source {quote(source)} is paused. Run: tickgate resume {source}")
    return await events_of(found, after) | {"if_no_reading": str(no_reading(found, "no reading came in that time."))}


def reading_of(source: Source, now: float) -> dict[str, Any]:
    """Without the old values of fields that are stale, or were refused this time. `missing` says why."""
    skipped, source = skipped_by(source), (source.sensors and source.sensors.newest) or source
    reading = {"source": source.name, **values_of(source)}
    if skipped:
        reading["skipped"] = skipped
    diagnosis = Diagnosis(source, now)
    for name in (*diagnosis.stale, *(missing := diagnosis.missing())):
        reading["values"].pop(name, None)
        reading["units"].pop(name, None)
    return reading | {"missing": missing} if missing else reading


def no_reading(source: Source, silence: str) -> ControlError:
    tally = f" In all it has skipped {amounts}." if (amounts := source.skips.amounts()) else ""
    return ControlError(f"source {quote(source.name)}: {_reason(source) or silence}{tally}")


def _reason(source: Source) -> str:
    if source.warming:
        return " ".join(problem.text for problem in source.problems(asyncio.get_running_loop().time()))
    return explain_no_reading(source) if source.health.state != "down" else source.health.reason


async def rejected(gateway: Gateway, action: str, sink: str | None, most: int) -> object:
    try:
        return await gateway.use_store(lambda store: handle_dead_letters(store, action, sink, most))
    except DiskFault:
        raise ControlError(f"the disk: {gateway.disk.health.reason}") from None


def _reader_of(gateway: Gateway, name: str) -> str:
    """A sensor's receiver, or else the name itself."""
    return next((each.name for each in gateway.plan.sources if each.makes(name)), name)


def _find(gateway: Gateway, name: str) -> Source:
    sources = {source.name: source for source in gateway.topology.sources}
    if any(output.name == name for output in gateway.plan.outputs):
        fix = f"To hold it, run: tickgate output {name} off --for 1h. `tickgate status` shows its state"
        raise ControlError(f"{quote(name)} is an output, and no source. {fix}")
    if name not in sources:
        raise ControlError(f"the running graph has no source {quote(name)}{suggest(name, sources)}")
    return sources[name]
