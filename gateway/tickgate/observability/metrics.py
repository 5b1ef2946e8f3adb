"""Counters, gauges and histograms. While metrics are off they do nothing, and the SDK is not imported."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tickgate.observability._meters import Meters
    from tickgate.observability.catalogue import Labels

__all__ = ["Counter", "Gauge", "Histogram", "Metrics", "Sample", "get_metrics", "time_block"]

MAX_LABELS = 16
MAX_LABEL_CHARACTERS = 256


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class _Instrument:
    """It may be kept, and made before `configure_observability`."""

    def __init__(self, name: str, labels: Mapping[str, object] | None) -> None:
        self._name, self._labels = name, _as_labels(labels)


class Counter(_Instrument):
    def inc(self, amount: float = 1) -> None:
        if meters := _metrics._meters:
            if amount < 0:
                raise ValueError(f'counter "{self._name}" cannot fall; use a gauge')
            meters.record("counter", self._name, self._labels, amount)


class Gauge(_Instrument):
    def set(self, value: float) -> None:
        if meters := _metrics._meters:
            meters.record("gauge", self._name, self._labels, value)


class Histogram(_Instrument):
    def observe(self, value: float) -> None:
        if meters := _metrics._meters:
            if value < 0:
                raise ValueError(f'histogram "{self._name}" takes no negative value; use a gauge')
            meters.record("histogram", self._name, self._labels, value)


class Metrics:
    def __init__(self) -> None:
        self._meters: Meters | None = None

    def counter(self, name: str, labels: Mapping[str, object] | None = None) -> Counter:
        return Counter(name, labels)

    def gauge(self, name: str, labels: Mapping[str, object] | None = None) -> Gauge:
        return Gauge(name, labels)

    def histogram(self, name: str, labels: Mapping[str, object] | None = None) -> Histogram:
        return Histogram(name, labels)

    def samples(self) -> list[Sample]:
        """Every series, built-in ones too, under its full name. A histogram gives NAME_count and NAME_sum."""
        if self._meters is None:
            return []
        return [
            Sample(self._meters.prefix + name, dict(labels), value)
            for name, series in self._meters.read().items()
            for labels, value in series.items()
        ]

    def value(self, name: str, labels: Mapping[str, object] | None = None) -> float | None:
        """One series, named without the namespace, or None if there is no such series."""
        return self._meters.read().get(name, {}).get(_as_labels(labels)) if self._meters else None


_metrics = Metrics()


def get_metrics() -> Metrics:
    return _metrics


@contextmanager
def time_block(name: str, labels: Mapping[str, object] | None = None) -> Iterator[None]:
    """Put the block's duration, in seconds, in a histogram, even if the block raises."""
    began = time.perf_counter()
    try:
        yield
    finally:
        Histogram(name, labels).observe(time.perf_counter() - began)


def _as_labels(labels: Mapping[str, object] | None) -> "Labels":
    if not labels:
        return ()
    if len(labels) > MAX_LABELS:
        raise ValueError(f"a metric has at most {MAX_LABELS} labels, not {len(labels)}")
    return tuple(sorted((name, str(value)[:MAX_LABEL_CHARACTERS]) for name, value in labels.items()))
