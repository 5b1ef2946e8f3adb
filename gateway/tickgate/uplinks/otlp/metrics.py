"""Records as an ExportMetricsServiceRequest. The numbers are the fields' in opentelemetry-proto's metrics.proto."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tickgate.kit.uplinks import Origin
from tickgate.readings import Field, Record, Value
from tickgate.uplinks.otlp.protobuf import double, fixed64, integer, nested, text
from tickgate.uplinks.otlp.units import to_ucum

_RESOURCE_METRICS = 1
_RESOURCE, _SCOPE_METRICS = 1, 2
_RESOURCE_ATTRIBUTES = 1
_SCOPE, _METRICS = 1, 2
_NAME, _UNIT, _GAUGE, _SUM = 1, 3, 5, 7
_POINTS, _TEMPORALITY, _IS_MONOTONIC = 1, 2, 3
_START_TIME, _TIME, _AS_DOUBLE, _POINT_ATTRIBUTES = 2, 3, 4, 7
_KEY, _VALUE = 1, 2
_STRING_VALUE, _BOOL_VALUE = 1, 2
_CUMULATIVE = 2

_OUR_ATTRIBUTES = ("gateway", "source", "stream", "state", "time_uncertain", "simulated", "")
_TERMS_IN_THE_FIELDS_UNIT = ("sum", "min", "max", "last", "stddev", "rms")
_UNDECLARED = Field(min=0)


class _Metric(NamedTuple):
    name: str
    unit: str
    is_total: bool = False
    only_rises: bool = False


def encode_request(records: Sequence[Record], fields: Mapping[Origin, Mapping[str, Field]]) -> bytes:
    points: dict[str, dict[_Metric, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
    for record in records:
        if not all(0 <= (time_ns or 0) < 2**64 for time_ns in (record.time_ns, record.start_ns)):
            raise ValueError("OTLP has no time before 1970 or after 2553")
        shared = fixed64(_TIME, record.time_ns) + _attributes(_POINT_ATTRIBUTES, _labels(record))
        start = b"" if record.start_ns is None else fixed64(_START_TIME, record.start_ns)
        for metric, value in _measurements(record, fields.get((record.source, record.stream), {})):
            # A total runs from when the device was last reset, which is unknown, and not from the window's start.
            point = shared if metric.is_total else start + shared
            if isinstance(value, str):
                point += _attributes(_POINT_ATTRIBUTES, {"state": value}) + double(_AS_DOUBLE, 1)
            else:
                point += double(_AS_DOUBLE, value)
            points[record.gateway][metric] += nested(_POINTS, point)
    return b"".join(_resource_metrics(gateway, metrics) for gateway, metrics in points.items())


def _measurements(record: Record, declared: Mapping[str, Field]) -> Iterator[tuple[_Metric, Value]]:
    for name, value in record.values.items():
        field = declared.get(name, _UNDECLARED)
        is_total = record.kinds.get(name) == "counter" and not isinstance(value, str)
        yield _Metric(name, field.unit, is_total, is_total and field.min >= 0), value
        # Gauges, not a histogram: its sum may not be negative, and many stores drop its min and max.
        if stats := record.stats and record.stats.get(name):
            for term, amount in stats.to_dict().items():
                if term != "last" or stats.sum is not None:
                    yield _Metric(f"{name}.{term}", field.unit if term in _TERMS_IN_THE_FIELDS_UNIT else ""), amount


def _labels(record: Record) -> dict[str, str | bool]:
    labels: dict[str, str | bool] = {
        f"tag.{key}" if key in _OUR_ATTRIBUTES else key: value for key, value in (record.tags or {}).items()
    }
    return labels | {key: value for key in _OUR_ATTRIBUTES if (value := getattr(record, key, None))}


def _resource_metrics(gateway: str, metrics: Mapping[_Metric, bytearray]) -> bytes:
    resource = _attributes(_RESOURCE_ATTRIBUTES, {"service.name": "tickgate", "service.instance.id": gateway})
    scope = nested(_SCOPE, text(_NAME, "tickgate.readings"))
    content = b"".join(_metric(metric, points) for metric, points in metrics.items())
    return nested(_RESOURCE_METRICS, nested(_RESOURCE, resource) + nested(_SCOPE_METRICS, scope + content))


def _metric(metric: _Metric, points: bytearray) -> bytes:
    if metric.is_total:
        data = nested(_SUM, points + integer(_TEMPORALITY, _CUMULATIVE) + integer(_IS_MONOTONIC, metric.only_rises))
    else:
        data = nested(_GAUGE, points)
    return nested(_METRICS, text(_NAME, metric.name) + text(_UNIT, to_ucum(metric.unit)) + data)


def _attributes(number: int, labels: Mapping[str, str | bool]) -> bytes:
    return b"".join(nested(number, text(_KEY, key) + nested(_VALUE, _any_value(each))) for key, each in labels.items())


def _any_value(value: str | bool) -> bytes:
    return integer(_BOOL_VALUE, value) if isinstance(value, bool) else text(_STRING_VALUE, value)
