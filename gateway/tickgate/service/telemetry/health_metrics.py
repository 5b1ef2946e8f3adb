"""The health model as metrics."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from tickgate.core import Scheduler
from tickgate.devices.sources.source import with_sensors
from tickgate.observability.catalogue import Labels
from tickgate.service.gateway import Gateway
from tickgate.service.telemetry.fleet_metrics import fleet_metrics
from tickgate.service.telemetry.output_metrics import output_metrics

MAX_SERIES = 1000  # Of each metric whose labels a device or another gateway can choose.

_ALARM_LABELS = ("event", "node", "source")

_Series = Iterable[tuple[Labels, float]]


class HealthMetric(NamedTuple):
    name: str
    help: str
    read: Callable[[], _Series]
    kind: Literal["counter", "gauge"] = "gauge"

    def series(self, schedulers: Iterable[Scheduler]) -> Iterator[tuple[Labels, float]]:
        return iter(self.read())


def health_metrics(gateway: Gateway) -> list[HealthMetric]:
    now = gateway.machine.clock.monotonic

    def stale_fields() -> _Series:
        """The stale come first, so that the cap hides only fresh ones."""
        series: list[tuple[Labels, float]] = []
        for source in with_sensors(gateway.topology.sources):
            stale = dict.fromkeys(source.latest, 0) | dict.fromkeys(source.stale_fields(now()), 1)
            series += [((("field", name), ("source", source.name)), value) for name, value in stale.items()]
        return islice(sorted(series, key=lambda each: -each[1]), MAX_SERIES)

    def raised_alarms() -> list[Labels]:
        if not gateway.topology.rules:
            return []
        from tickgate.service.rules.values import alarms_of

        return [tuple((key, alarm[key]) for key in _ALARM_LABELS) for alarm in alarms_of(gateway.topology.rules)]

    def first_alarms() -> _Series:
        return dict.fromkeys(raised_alarms()[:MAX_SERIES], 1).items()

    return [
        HealthMetric("healthy", "1 while there is no problem.", lambda: [((), int(not gateway.problems()))]),
        HealthMetric("problems", "Problems that the status lists.", lambda: [((), len(gateway.problems()))]),
        HealthMetric("field_stale", "1 while the field is stale.", stale_fields),
        HealthMetric("alarms", "Alarms that are raised.", lambda: [((), len(raised_alarms()))]),
        HealthMetric("alarm_raised", "1 for each alarm that is raised.", first_alarms),
        *(
            HealthMetric(name, text, read, "counter" if name.endswith("_total") else "gauge")
            for name, (text, read) in (output_metrics(gateway) | fleet_metrics(gateway)).items()
        ),
    ]
