"""Running one source of a graph by itself, with its traffic recorded."""

import asyncio
import signal
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from io import RawIOBase

import click

from tickgate.config.plan import EdgePlan, GraphPlan, SinkPlan, SourcePlan
from tickgate.config.toml.problems import quote, suggest
from tickgate.config.toml.tables import keys_of
from tickgate.devices.buses.addresses import users_by_bus
from tickgate.devices.buses.lookup import has_part
from tickgate.devices.buses.recording import recordable
from tickgate.devices.machine import Machine
from tickgate.devices.recordings.format import Header, traffic_of
from tickgate.devices.recordings.recorder import Recorder, RecordingBuses
from tickgate.observability.config import ObservabilityConfig, configure_observability
from tickgate.service.gateway import Gateway
from tickgate.sim.setting import simulated
from tickgate.sim.virtual_time import VirtualLoop
from tickgate.uplinks.stdout.uplink import Stdout

_EDGE_CAPACITY = 1024


def alone(plan: GraphPlan, name: str) -> GraphPlan:
    """The source by itself, printing its records."""
    sources = {source.name: source for source in plan.sources}
    if name not in sources:
        raise click.UsageError(f"the graph has no enabled source {quote(name)}{suggest(name, sources)}")
    source = sources[name]
    if source.replay is not None:
        raise click.UsageError(f'source "{name}" is a replay. Remove its `replay` key to record the device')
    if not has_part(source.address.bus_name, "recording"):
        raise click.UsageError(f'source "{name}" is on bus "{source.address.bus_name}", which cannot be recorded')
    sink = SinkPlan(f"{name} on stdout", Stdout(), [EdgePlan(name, "out", "coalesce", _EDGE_CAPACITY)], None)
    return plan.only([source], [sink])


def run_recorded(
    plan: GraphPlan, file: RawIOBase, max_bytes: int, duration_s: float | None, seed: int | None, fast: bool
) -> tuple[Recorder, Gateway]:
    """With a `seed`, the device is simulated."""
    configure_observability(ObservabilityConfig(plan.observability.log_level))
    with asyncio.Runner(loop_factory=VirtualLoop if fast else None) as runner:
        return runner.run(_record(plan, file, max_bytes, duration_s, seed, fast))


async def _record(
    wanted: GraphPlan, file: RawIOBase, max_bytes: int, duration_s: float | None, seed: int | None, fast: bool
) -> tuple[Recorder, Gateway]:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        loop.add_signal_handler(number, stop.set)
    if duration_s is not None:
        loop.call_later(duration_s, stop.set)
    setting = nullcontext((wanted, Machine())) if seed is None else simulated(wanted, seed=seed, fast=fast)
    with setting as (plan, machine):
        recorder = Recorder(file, describe(plan.sources[0], machine), max_bytes, machine.clock, stop)
        gateway = Gateway(plan, machine, None, buses=RecordingBuses(machine, recorder, plan.sources[0].address))
        await gateway.run(stop)
        recorder.finish()
    return recorder, gateway


def describe(source: SourcePlan, machine: Machine) -> Header:
    driver, address = source.driver, source.address
    keys = [key for key in keys_of(type(driver)).values() if not key.metadata.get("secret")]
    options = {key.name: value for key in keys if (value := getattr(driver, key.attribute)) is not None}
    header = Header(
        source.driver_name,
        *traffic_of(driver, address),
        source.name,
        datetime.fromtimestamp(machine.clock.time_ns() / 1e9, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        machine.marks_records_simulated,
        options,
    )
    for (user,) in users_by_bus([source.bus_user]).values():
        header = replace(header, **recordable(user.address).header_keys(user))
    return header
