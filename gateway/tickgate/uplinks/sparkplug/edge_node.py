"""What a Sparkplug host should know, and the messages that it is owed. Nothing here needs a connection.

- Every message is numbered as it is made. So if one is not delivered, the connection must end, and `begin` start anew.
- A metric is in its device's latest birth, with the same type, before any data has it.
- A value is given as the present one only if nothing newer is known or may be waiting. The rest is historical.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from tickgate.kit.gateway_view import GatewayView
from tickgate.kit.receivers import ReceiverView
from tickgate.kit.uplinks import UplinkContext
from tickgate.net.mqtt.messages import Publish
from tickgate.readings import Field, Record, Value
from tickgate.readings.fields import _Unlikely
from tickgate.uplinks.flat_values import flat_values
from tickgate.uplinks.sparkplug.device import Device, Now, Place, Series, in_order, metric_name
from tickgate.uplinks.sparkplug.messages import Messages
from tickgate.uplinks.sparkplug.payload import BOOLEAN, DOUBLE, STRING, Metric, datatype_of

MAX_METRICS = 50_000

_PRESENT_S = 60.0  # A reading that is further than this from the clock is historical.
_LINGER_S = 1.0  # A device that is down lives on for so long after its last record, since more may be on their way.
_BACKLOG_OVER_S = 5.0  # With no historical record for so long, a device's newest value is its present one.


class Unsendable(ValueError):
    """Nothing of the batch was sent."""


@dataclass(slots=True)
class _Point:
    series: Series
    value: Value
    record: Record
    is_historical: bool


class EdgeNode:
    def __init__(self, context: UplinkContext, messages: Messages, terms: Collection[str]) -> None:
        self.messages = messages
        self.owes_birth = True
        self._context, self._terms = context, terms
        self._devices: dict[tuple[str, str], Device] = {}
        self._series_count = 0
        self._shape: object = None  # Of the graph that the devices were last matched with.
        self._live_since = self._seen_at = -math.inf

    def begin(self, live_since: float) -> None:
        """A new connection. What was read before that monotonic time has waited for it, and is historical."""
        self.owes_birth, self._live_since = True, live_since
        for device in self._devices.values():
            if device.sent_at > -math.inf:  # Newer values than its own may be waiting.
                device.backlog_sent_at = live_since
            if live_since - self._seen_at > _PRESENT_S:
                device.forget_the_present()

    def take(self, records: Sequence[Record], now: Now) -> list[Publish]:
        """The records, behind any births that they need. Raises Unsendable."""
        if any(record.time_ns < 0 for record in records):
            raise Unsendable("its time is before 1970, which Sparkplug cannot say")
        self._follow_graph(self._context.view(), now)
        if self._series_count >= MAX_METRICS:  # A radio receiver hears new ids for ever.
            self._devices = {key: device for key, device in self._devices.items() if device.is_alive}
            self._series_count = sum(len(device.series) for device in self._devices.values())
        points: dict[Device, list[_Point]] = {}
        for record in records:
            device = self._device(record.gateway, record.source)
            device.sent_at, device.needs_review = now.s, True
            points.setdefault(device, []).extend(self._points(device, record, now))
        if any(device.is_own and not device.is_alive for device in points):  # Or they would bring a rebirth.
            self._take_alarms(self._context.view(), now)
        for device, its_points in points.items():
            its_points.sort(key=lambda point: point.record.time_ns)
            self._judge(device, its_points, now)
            _hold(reversed(its_points))  # So a birth has the oldest of these values, and the data goes on from there.
        messages = self._births(points, now)
        for device, its_points in points.items():
            messages += self.messages.data(device, [(_metric(each), each.record.id) for each in its_points], now.ms)
            _hold(its_points)
        return messages

    def review(self, now: Now) -> list[Publish]:
        """What no record tells: a changed graph, sources that come and go, stale fields and alarms' states."""
        view = self._context.view()
        self._follow_graph(view, now)
        self._take_alarms(view, now)
        deaths, updates, silent = [], {}, view.silent_gateways()
        for key, device in list(self._devices.items()):
            if not (device.is_own or device.needs_review or (device.is_alive and device.gateway in silent)):
                continue
            is_settled = now.s - device.backlog_sent_at >= _BACKLOG_OVER_S
            is_quiet = now.s - device.sent_at >= _LINGER_S
            if is_settled and view.has_sink(self._context.sink):
                self._prune(device, view)
                device.needs_review = False
            if device.series and self._is_up(device, silent):
                updates[device] = list(self._refresh(device, view, is_settled))
            elif is_quiet or not device.series:
                if device.is_alive:
                    device.is_alive = False
                    device.forget_the_present()
                    deaths.append(device)
                if not device.series:
                    del self._devices[key]
        messages = [] if self.owes_birth else [self.messages.death(device, now.ms) for device in deaths]
        messages += self._births(updates, now)
        for device, changed in updates.items():
            if device.born_at is not now:  # Or its birth has said it all.
                metrics = in_order([series.now(now.ms) for series in changed])
                messages += self.messages.data(device, [(metric, None) for metric in metrics], now.ms)
        return messages

    def _births(self, wanted: Collection[Device], now: Now) -> list[Publish]:
        """Of those that are wanted alive. A hub's node is not reborn for another gateway's metric: that has no end."""
        self._seen_at, messages = now.s, []
        if self.owes_birth or any(each.is_own and each.is_alive and each.has_changed for each in wanted):
            self.owes_birth = False
            messages.append(self.messages.node_birth(now.ms))
            wanted = [each for each in self._devices.values() if each.is_alive or each in wanted]
            for device in wanted:
                device.is_alive = False
        for device in wanted:
            if device.is_alive and device.has_changed:
                messages.append(self.messages.death(device, now.ms))
            if device.has_changed or not device.is_alive:
                messages.append(self.messages.birth(device, now))
        return messages

    def _points(self, device: Device, record: Record, now: Now) -> Iterator[_Point]:
        age_s = (now.ms - record.time_ns // 10**6) / 1000
        is_historical = not -_PRESENT_S <= age_s <= min(_PRESENT_S, now.s - self._live_since)
        declared = self._context.fields.get((record.source, record.stream), {}) if device.is_own else {}
        for name, value, field, term in flat_values(record, self._terms):
            unit = declared[field].unit if field in declared and term != "count" else ""
            series = self._series(device, metric_name(record.stream, name), (record.stream, field), value, unit)
            yield _Point(series, value, record, is_historical)
        for tag, text in (record.tags or {}).items():
            series = self._series(device, metric_name("Properties", tag), None, text, "")
            if not series.is_current:  # It is new, so a birth follows.
                series.value, series.time_ms, series.is_current = text, min(now.ms, record.time_ns // 10**6), True
            elif series.value != text and not is_historical:
                yield _Point(series, text, record, is_historical)

    def _judge(self, device: Device, points: Sequence[_Point], now: Now) -> None:
        """Note each metric's newest value. A time of the future outranks nothing, or it would outlast all others."""
        latest_ms = now.ms + _PRESENT_S * 1000
        for point in points:
            series, time_ms = point.series, point.record.time_ns // 10**6
            is_outranked = time_ms < series.time_ms <= latest_ms and (point.is_historical or not series.is_inferred)
            point.is_historical |= is_outranked
            if point.is_historical and not is_outranked and time_ms <= latest_ms:
                series.value, series.time_ms, series.is_current = point.value, time_ms, False
                device.backlog_sent_at = now.s

    def _series(self, device: Device, name: str, place: Place | None, value: Value, unit: str) -> Series:
        series = device.series.get(name)
        if series is None:
            if self._series_count >= MAX_METRICS:
                raise Unsendable(f"it would make over {MAX_METRICS} metrics. Choose fewer with `fields` or `stats`")
            series = self._add(device, Series(name, place, datatype_of(value), unit))
        device.has_changed |= series.fit(value)
        return series

    def _add(self, device: Device, series: Series) -> Series:
        device.series[series.name], device.has_changed = series, True
        self._series_count += 1
        return series

    def _prune(self, device: Device, view: GatewayView) -> None:
        before = len(device.series)
        device.prune(lambda place: view.can_reach(self._context.sink, device.gateway, device.source, *place))
        self._series_count -= before - len(device.series)

    def _refresh(self, device: Device, view: GatewayView, is_settled: bool) -> Iterator[Series]:
        """Those that have gone stale, and those whose newest value has proved to be the present one."""
        live_fields = cache(view.live_fields)
        for series in device.series.values():
            if series.place is None or not series.time_ms:
                continue
            live = live_fields(device.source, series.place[0]) if device.is_own else None
            is_live = live is None or series.place[1] in live
            if series.is_current != is_live and (is_settled or not is_live):
                series.is_current = is_live
                yield series

    def _take_alarms(self, view: GatewayView, now: Now) -> None:
        """An alarm sends a record only when it changes, which may have been before the gateway started."""
        for gateway, source, node, event, raised in view.alarms():
            if gateway != self._context.gateway or self._context.fields.get((source, node)) is None:
                continue
            device, name = self._device(gateway, source), metric_name(node, event)
            has_room = name not in device.series and self._series_count < MAX_METRICS
            if has_room and view.can_reach(self._context.sink, gateway, source, node, event):
                series = Series(name, (node, event), BOOLEAN, "", raised, now.ms, is_current=True, is_inferred=True)
                self._add(device, series)

    def _follow_graph(self, view: GatewayView, now: Now) -> None:
        shape = list(self._context.sources.values())  # Each reload makes new views.
        if shape == self._shape or not view.has_sink(self._context.sink):
            return
        self._shape = shape
        for device in self._devices.values():
            device.needs_review = True
            for series in device.series.values():
                series.is_checked = False
                if device.is_own and series.place:
                    self._follow_unit(device, series, *series.place)
        for (source, stream), fields in self._context.fields.items():
            if isinstance(self._context.sources.get(source), ReceiverView):  # Only its sensors are devices.
                continue
            for field, declared in fields.items():
                device, name = self._device(self._context.gateway, source), metric_name(stream, field)
                datatype = _declared_type(declared)
                if datatype and name not in device.series:
                    self._add(device, Series(name, (stream, field), datatype, declared.unit))
                    self._declare_tags(device, now)

    def _declare_tags(self, device: Device, now: Now) -> None:
        """Or each source's first record would bring a rebirth of them all."""
        source = self._context.sources.get(device.source)
        for tag, text in source._tags.items() if source else ():
            if (name := metric_name("Properties", tag)) not in device.series:
                self._add(device, Series(name, None, STRING, "", text, now.ms, is_current=True))

    def _follow_unit(self, device: Device, series: Series, stream: str | None, field: str) -> None:
        declared = self._context.fields.get((device.source, stream), {}).get(field)
        if declared and declared.unit != series.unit and series.name != metric_name(stream, f"{field}_count"):
            series.unit, series.time_ms, series.is_current, device.has_changed = declared.unit, 0, False, True

    def _is_up(self, device: Device, silent_gateways: Collection[str]) -> bool:
        if not device.is_own:
            return device.is_alive and device.gateway not in silent_gateways  # Only a record brings it back.
        source = self._context.sources.get(device.source)
        return source is None or source.is_up()

    def _device(self, gateway: str, source: str) -> Device:
        if (gateway, source) not in self._devices:
            self._devices[gateway, source] = Device(gateway, source, gateway == self._context.gateway)
        return self._devices[gateway, source]


def _declared_type(field: Field) -> str | None:
    """None where only a value can tell the type, or whether the device has the field at all."""
    if isinstance(field, _Unlikely):
        return None
    return STRING if field.text else None if field.kind in ("state", "event") else DOUBLE


def _hold(points: Iterable[_Point]) -> None:
    for point in points:
        if not point.is_historical:
            series = point.series
            series.is_inferred = False
            series.value, series.time_ms, series.is_current = point.value, point.record.time_ns // 10**6, True


def _metric(point: _Point) -> Metric:
    series, record = point.series, point.record
    marks = [(mark, True) for mark in ("time_uncertain", "simulated") if getattr(record, mark)]
    value = series.cast(point.value)
    return Metric(series.name, record.time_ns // 10**6, series.datatype, value, point.is_historical, marks)
