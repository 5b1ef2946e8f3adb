"""What a Sparkplug host is told of records, sources and graphs, on a clock of the test's own."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.records import record
from support.sparkplug import Host
from tickgate.kit import GatewayView, SourceView, Stats, UplinkContext, gauge, state
from tickgate.kit.gateway_view import AlarmState
from tickgate.readings.fields import possible
from tickgate.uplinks.sparkplug import edge_node
from tickgate.uplinks.sparkplug.device import Now
from tickgate.uplinks.sparkplug.edge_node import EdgeNode, Unsendable
from tickgate.uplinks.sparkplug.messages import Messages

FIELDS = {"temperature": gauge("°C"), "mode": state(), "rare": possible(gauge())}


class Shed(GatewayView):
    def __init__(self):
        self.is_up, self.live, self.removed, self.raised, self.at_s = True, None, (), [], 1000
        self.sources, self.fields, self.sent = {}, {("air", None): FIELDS}, []
        self.reload()
        context = UplinkContext(
            gateway="shed", sink="s", run_blocking=None, fields=self.fields, sources=self.sources, view=lambda: self
        )
        self.node, self.host = EdgeNode(context, Messages("g", "shed"), ["min", "max", "count"]), Host(self.sent)
        self.node.begin(self.at_s)

    def reload(self):
        self.sources["air"] = SourceView(driver="lines", is_up=lambda: self.is_up)

    def live_fields(self, source, stream):
        return self.live

    def can_reach(self, sink, gateway, source, stream, field):
        return source not in self.removed and field not in self.removed

    def alarms(self):
        return self.raised

    def send(self, *records):
        self.sent += [(each.topic, each.payload) for each in self.node.take(records, self._now())]

    def wait(self, seconds):
        self.at_s += seconds
        self.sent += [(each.topic, each.payload) for each in self.node.review(self._now())]
        return self.host.present()

    def _now(self):
        return Now(round(self.at_s * 1000), self.at_s)


@pytest.fixture
def shed():
    return Shed()


def test_a_birth_has_the_declared_metrics_with_units_and_a_new_one_brings_a_rebirth(shed):
    assert shed.wait(0) == {"air": {"temperature": None}}
    assert shed.host.heard("DBIRTH")[0].properties("temperature") == {"engUnit": "°C", "readOnly": True}
    shed.send(record(1000, temperature=20))
    shed.send(replace(record(1000, mode="eco"), tags={"room": "loft"}, time_uncertain=True))
    assert shed.host.story() == ["NBIRTH", "DBIRTH air", "DDATA air"] * 2
    assert shed.host.heard("DBIRTH")[1].values == {"temperature": 20.0, "mode": "eco", "Properties/room": "loft"}
    assert shed.host.heard("DDATA")[1].properties("mode") == {"time_uncertain": True}


def test_a_merged_record_has_its_statistics_beside_it(shed):
    stats = replace(Stats.of(20.0), extras=("stddev",))
    stats.absorb(Stats.of(23.0))
    shed.fields["air", "minute"] = FIELDS
    shed.send(replace(record(1000, temperature=21.5), stream="minute", stats={"temperature": stats}))
    (birth,), (data,) = shed.host.heard("DBIRTH"), shed.host.heard("DDATA")
    terms = {"": 21.5, "_min": 20, "_max": 23, "_count": 2, "_stddev": 1.5}
    assert data.values == {f"minute/temperature{term}": value for term, value in terms.items()}
    assert [birth.properties(f"minute/temperature_{term}").get("engUnit") for term in ("min", "count")] == ["°C", None]


def test_the_backlog_is_historical_and_only_its_end_becomes_the_present(shed):
    shed.send(record(900, temperature=1.0), record(999, temperature=2.0))
    assert shed.wait(1) == {"air": {"temperature": None}}
    assert shed.wait(5) == {"air": {"temperature": 2.0}}
    shed.send(record(1005, temperature=4.0))
    shed.send(record(1004, temperature=3.0), record(9999, temperature=9.0))  # As under live_first; a wrong clock.
    assert shed.wait(10) == {"air": {"temperature": 4.0}}
    assert [(value, ms // 1000, is_historical) for value, ms, is_historical in shed.host.data("temperature")] == [
        *[(1, 900, True), (2, 999, True), (2, 999, False)],
        *[(4, 1005, False), (3, 1004, True), (9, 9999, True)],
    ]


def test_the_first_birth_has_a_sources_tags_so_its_first_record_brings_no_rebirth(shed):
    shed.sources["air"] = replace(shed.sources["air"], _tags={"site": "north"})
    assert shed.wait(0) == {"air": {"temperature": None, "Properties/site": "north"}}
    shed.send(replace(record(1000, temperature=20), tags={"site": "north"}))
    assert shed.host.story() == ["NBIRTH", "DBIRTH air", "DDATA air"]


def test_a_birth_after_a_long_outage_does_not_give_an_old_value_as_the_present(shed):
    shed.send(record(1000, temperature=1.0))
    shed.node.begin(5000)
    assert shed.wait(4000) == {"air": {"temperature": None}}


def test_a_stale_field_is_null_and_a_source_that_is_down_is_dead(shed):
    shed.send(record(1000, temperature=1.0, mode="eco"))
    shed.live = ["mode"]
    assert shed.wait(1) == {"air": {"temperature": None, "mode": "eco"}}
    shed.is_up = False
    assert shed.wait(1) == {}
    shed.send(record(900, temperature=0.0))  # Its backlog needs it alive.
    assert (shed.wait(0), shed.wait(1)) == ({"air": {"temperature": None, "mode": None}}, {})
    shed.is_up, shed.live = True, None
    shed.send(record(1003, temperature=2.0))
    assert shed.host.present()["air"]["temperature"] == 2.0
    assert len(shed.host.heard("NBIRTH")) == 1


def test_a_reload_changes_units_and_takes_away_metrics_and_devices(shed):
    shed.send(record(1000, temperature=1.0, mode="eco"), record(1000, "pond", level=1.0))
    shed.removed, shed.fields["air", None] = ["pond", "mode"], {"temperature": gauge("°F")}
    shed.reload()
    assert shed.wait(1) == {"air": {"temperature": None}}
    assert shed.host.story()[-3:] == ["DDEATH pond", "NBIRTH", "DBIRTH air"]
    assert shed.host.heard("DBIRTH")[-1].properties("temperature")["engUnit"] == "°F"


def test_an_alarm_has_its_state_before_it_changes_and_its_change_is_never_outranked(shed):
    shed.fields["air", "frost"], shed.raised = {}, [AlarmState("shed", "air", "frost", "frost", False)]
    assert shed.wait(1)["air"]["frost/frost"] is False
    shed.send(replace(record(1000.5, frost=True), stream="frost"))
    assert shed.host.present()["air"]["frost/frost"] is True


def test_another_gateways_source_is_a_device_whose_changes_leave_the_node_alone(shed):
    for values in {"a/b": 1.0}, {"c": 2.0}:
        shed.send(replace(record(1000, **values), gateway="north/2"))
    kinds = ["DBIRTH", "DDATA", "DDEATH", "DBIRTH", "DDATA"]
    assert shed.host.story() == ["NBIRTH", *[f"{kind} north%2F2:air" for kind in kinds]]
    assert shed.host.present() == {"north%2F2:air": {"a%2Fb": 1.0, "c": 2.0}}
    assert [*shed.wait(6)] == ["north%2F2:air", "air"]
    shed.silent_gateways = lambda: ["north/2"]
    assert [*shed.wait(1)] == ["air"]


def test_a_metric_of_two_types_is_text_from_then_on(shed):
    for value in 1.0, "err", 2.0, "err":
        shed.send(record(1000, mode=value))
    assert [value for value, _, _ in shed.host.data("mode")] == [1.0, "err", "2.0", "err"]
    assert len(shed.host.heard("NBIRTH")) == 2


def test_past_the_limit_a_new_metric_is_rejected_until_a_device_dies(shed, monkeypatch):
    monkeypatch.setattr(edge_node, "MAX_METRICS", 2)
    shed.send(record(1000, mode=1.0))
    with pytest.raises(Unsendable, match="over 2 metrics"):
        shed.send(record(1000, "pond", level=1.0))
    shed.is_up = False
    shed.wait(1)
    shed.send(record(1001, "pond", level=1.0))
    assert shed.host.present() == {"pond": {"level": 1.0}}


readings = st.tuples(
    st.sampled_from(["air", "pond"]), st.sampled_from("abc"), st.integers(-90, 90), st.sampled_from([1.5, True, "x"])
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.lists(readings, max_size=3) | st.sampled_from(["flip", "rebirth", "remove", 0, 6]), max_size=25))
def test_any_order_of_events_keeps_the_rules_and_sends_every_value(steps):
    shed, count = Shed(), 0
    for step in steps:
        if isinstance(step, list):
            shed.send(*[record(shed.at_s + ahead, source, **{name: value}) for source, name, ahead, value in step])
            count += len(step)
        elif isinstance(step, int):
            shed.wait(step)
        else:
            shed.is_up ^= step == "flip"
            shed.node.owes_birth |= step == "rebirth"
            shed.removed = ["pond", "a"] if step == "remove" else []
            shed.reload()
    assert sum(len(shed.host.data(name)) for name in "abc") >= count
