"""The kind of source that a plan calls for. Only that kind is imported."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from tickgate.config.plan import SourcePlan
from tickgate.delivery.spooler import Spooler
from tickgate.devices.buses.links import StreamDriver
from tickgate.devices.buses.registry import Buses
from tickgate.devices.sources.reading import ReadingSource
from tickgate.devices.sources.settings import SourceSettings
from tickgate.devices.sources.streaming import StreamingSource
from tickgate.kit.drivers import request_of
from tickgate.observability.health import Problem

if TYPE_CHECKING:
    from tickgate.service.health_link import Parts


def new_source(
    plan: SourcePlan,
    settings: SourceSettings,
    buses: Buses,
    spooler: Spooler,
    survey: "Callable[[], tuple[Parts, Sequence[Problem]]]",
) -> ReadingSource:
    machine, driver = buses.machine, plan.driver
    if plan.replay is not None:
        from tickgate.devices.recordings.source import ReplaySource

        return ReplaySource(settings, machine.clock, plan.replay)
    if plan.is_feed:
        from tickgate.service.fleet.wiring import fleet_source

        return fleet_source(settings, driver, machine)
    if not plan.address.has_hardware:
        from tickgate.devices.sources.polled import PolledSource
        from tickgate.service.health_link import HealthLink

        return PolledSource(settings, machine.clock, HealthLink(survey))
    if plan.read_mode == "edges":
        return _pin_source(plan, settings, buses, spooler)
    if plan.address.bus_name == "mqtt":
        from tickgate.devices.sources.mqtt import MqttSource

        return MqttSource(settings, machine.clock, buses.stream_link(driver, plan.address), cast(Any, driver))
    if plan.read_mode == "streaming":
        decode = cast(StreamDriver, driver).decode
        if request := request_of(driver):
            from tickgate.devices.sources.asking import AskingSource

            return AskingSource(settings, machine.clock, buses.stream_link(driver, plan.address), decode, request)
        return StreamingSource(settings, machine.clock, buses.stream_link(driver, plan.address), decode)
    from tickgate.devices.sources.polled import PolledSource

    return PolledSource(settings, machine.clock, buses.polled_link(driver, plan.address))


def _pin_source(plan: SourcePlan, settings: SourceSettings, buses: Buses, spooler: Spooler) -> ReadingSource:
    from tickgate.devices.sources.counting import CountingSource
    from tickgate.devices.sources.pins import PinSource
    from tickgate.kit.pins import TOTAL, PinDriver

    clock, driver = buses.machine.clock, cast(PinDriver, plan.driver)
    link = buses.stream_link(driver, plan.address)
    if TOTAL in driver.fields and spooler.disk.path is not None:
        return CountingSource(settings, clock, link, driver, repr(plan.address.key), spooler.checkpoints.save_soon)
    return PinSource(settings, clock, link, driver)
