"""`mqtt_json` sources over hours, on the virtual clock."""

import asyncio

from support.gateway import VirtualRun
from tickgate.devices.buses.mqtt.broker import Brokers
from tickgate.net.mqtt.subscription import Delivery
from tickgate.testing import simulate

HOUR = 3600


def graph(topic, keys=""):
    table = f'[source.it]\ndriver = "mqtt_json"\nurl = "mqtt://broker.invalid"\ntopic = "{topic}"\n{keys}\n'
    return table + '[sink.out]\ntype = "stdout"\n'


class Scene(VirtualRun):
    """Its simulated devices are silent, and the test speaks for them."""

    def __init__(self, topic, keys=""):
        super().__init__(graph(topic, keys), prepare=lambda machine: vars(machine.devices["it"]).update(hung_until=9e9))

    async def say(self, topic, payload, retained=False, then_s=0.2):
        await asyncio.sleep(0.01)
        (subscriber,) = self.machine.hardware(Brokers).broker(self.plan.sources[0].driver, None)._publishing
        assert subscriber.wants(topic)
        subscriber.on_message(Delivery(topic, payload.encode(), retained, 0))
        await asyncio.sleep(then_s)

    async def restart_broker(self):
        self.machine.devices["it"].unplug()
        await asyncio.sleep(2)
        assert "broker broker.invalid:1883" in self.problems
        self.machine.devices["it"].plug_in()
        await asyncio.sleep(10)

    @property
    def problems(self):
        return " | ".join(map(str, self.gateway.problems()))


def test_an_hourly_sensor_is_well_until_it_has_missed_three_turns():
    async def script(run):
        for _ in range(3):
            await run.say("a/b", "1", then_s=HOUR)
            assert not run.problems
        await run.restart_broker()
        assert not run.problems
        await run.say("a/b", "1", then_s=3 * HOUR + 10)
        assert "gone silent (the usual interval is 60 min)" in run.problems

    Scene("a/+", 'timeout = "12h"').play(script)


def test_a_zigbee_device_keeps_no_pace_and_is_missed_after_its_timeout():
    async def script(run):
        for then_s in (10, 10, 10, HOUR):
            await run.say("zigbee2mqtt/door", '{"contact":true}', then_s=then_s)
        assert not run.problems
        await run.say("zigbee2mqtt/bulb", '{"state":"ON"}', then_s=HOUR + 10)
        assert run.problems.startswith('source "it-door": its values are stale')

    Scene("zigbee2mqtt/+", 'timeout = "2h"').play(script)


def test_a_mistyped_topic_shows_in_a_quarter_of_an_hour_unless_the_device_may_be_slow():
    async def mistyped(run):
        await asyncio.sleep(890)
        assert not run.problems
        await asyncio.sleep(20)
        assert "no message on a/b for 900 s. Check `topic`" in run.problems
        await run.say("a/b", "1", then_s=1000)
        assert not run.problems

    async def slow(run):
        await asyncio.sleep(1000)
        assert not run.problems

    Scene("a/b").play(mistyped)
    Scene("a/b", 'timeout = "4h"').play(slow)
    Scene("zigbee2mqtt/door").play(slow)


def test_retained_messages_are_no_readings_and_do_not_put_off_the_timeout():
    async def script(run):
        for _ in range(3):
            await run.say("a/b", "1", retained=True, then_s=21)
        assert "no message on a/b for 60 s. Check `topic`" in run.problems
        await run.restart_broker()
        assert "no message on a/b" in run.problems
        await run.say("a/b", "2")
        assert not run.problems

    assert [each["values"] for each in Scene("a/b", 'timeout = "1m"').play(script).records] == [{"b": 2}]


def test_a_device_that_is_offline_stays_so_until_it_is_back():
    async def script(run):
        await run.say("tele/plug/LWT", "Offline", retained=True)
        await run.restart_broker()
        assert "offline, says tele/plug/LWT" in run.problems
        await run.say("tele/plug/LWT", "Online")
        assert (run.problems, run.node("it").health.state) == ("", "starting")
        await run.say("tele/plug/LWT", "Offline")
        await run.say("tele/plug/SENSOR", '{"t":1}')
        await run.restart_broker()
        assert (run.problems, run.node("it").health.state) == ("", "up")

    Scene("tele/plug/SENSOR").play(script)


def test_one_of_many_goes_offline_alone_and_the_bridge_takes_all():
    async def script(run):
        await run.say("zigbee2mqtt/sold/availability", "offline", retained=True)
        for topic in ("a", "b", "a/set", "bridge/info"):
            await run.say(f"zigbee2mqtt/{topic}", '{"t":1}')
        await run.say("zigbee2mqtt/a/availability", '{"state":"offline"}')
        assert [each.name for each in run.gateway.problems()] == ["it-a"]
        assert [each.stale_fields(run.machine.clock.now) for each in run.node("it").sensors.by_name.values()] == [
            ["t"],
            [],
        ]
        await run.say("zigbee2mqtt/a", '{"t":1}')
        assert not run.problems
        await run.say("zigbee2mqtt/bridge/state", "offline")
        assert [each.name for each in run.gateway.problems()] == ["it"]

    records = Scene("zigbee2mqtt/#").play(script).records
    assert [(each["source"], each["values"]) for each in records] == [(f"it-{name}", {"t": 1}) for name in "aba"]


def test_repeats_are_one_reading_and_only_listed_devices_count():
    def heard(id_, state, copy):
        return f'{{"time" : "08:00:0{copy}", "model" : "M", "id" : {id_}, "open" : {state}, "rssi" : -{copy}.5}}'

    async def script(run):
        for copy, (id_, state) in enumerate([(1, 1), (2, 1), (1, 1), (1, 0), (1, 1), (1, 1), (9, 1)]):
            await run.say(f"rtl_433/pi{copy}/events", heard(id_, state, copy), then_s=0.1)
        await asyncio.sleep(50)
        await run.say("rtl_433/pi/events", heard(1, 1, 0))
        assert not run.problems
        await asyncio.sleep(15)
        assert 'it has not heard "3"' in run.problems

    keys = 'split_by = "id"\ndevices = [1, 2, 3]\ntimeout = "1m"'
    records = Scene("rtl_433/+/events", keys).play(script).records
    assert [(each["source"][3:], each["values"]["open"]) for each in records] == [
        *zip("12111", (1, 1, 0, 1, 1), strict=True)
    ]


def test_two_presses_of_a_button_are_two_events():
    async def script(run):
        for _ in range(2):
            await run.say("zigbee2mqtt/bell", '{"action":"single"}')

    assert [each["kinds"] for each in Scene("zigbee2mqtt/bell").play(script).records] == [{"action": "event"}] * 2


def test_a_drill_counts_the_nans_of_each_device_apart(tmp_path):
    (tmp_path / "g.toml").write_text(graph("tele/+/SENSOR", 'sim.every = "20s"\nfields.p.path = "P"'))
    run = simulate(tmp_path / "g.toml", "100s", faults="kill it.p at 5s")
    assert len(run.values("out", "p")) == 3


def test_past_64_devices_the_rest_are_refused_with_the_fix():
    async def script(run):
        for number in [*range(65), 64, 64]:
            await run.say(f"a/{number}", "1", then_s=0)
        await asyncio.sleep(1)
        assert "Name yours in `devices`" in run.problems

    assert len(Scene("a/+").play(script).records) == 64


def test_a_drill_scripts_a_field_at_its_path_and_finds_the_status_truthful(tmp_path):
    keys = 'split_by = ["model", "id"]\ndevices = ["A-B-7"]\nfields.t = { path = "a.temperature_C", offset = 1 }'
    (tmp_path / "g.toml").write_text(graph("rtl_433/+/events", keys))
    faults = ["unplug it at 110s for 20s", "hang it at 4m for 100s"]
    run = simulate(tmp_path / "g.toml", "7m", values={"it.t": 4}, faults=faults)
    assert run.values("out", "t", "it-A-B-7") == [5] * 11  # Four before each fault, and three after.
