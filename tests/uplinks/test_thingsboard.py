"""The `thingsboard` sink against Mosquitto, ThingsBoard's own client library, and a script of its refusals."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace
from decimal import Decimal

import pytest

from support.apart import require_file
from support.mosquitto import Link, Mosquitto, scripted_broker
from support.records import record
from support.servers import PATIENCE_S, wait_until
from support.thingsboard import LIMITS, NO_RATES, Platform
from tickgate.kit import Accepted, GatewayView, OptionError, Rejected, Stats, UplinkContext
from tickgate.uplinks.thingsboard import link as link_module
from tickgate.uplinks.thingsboard.devices import Devices
from tickgate.uplinks.thingsboard.limits import Limits
from tickgate.uplinks.thingsboard.telemetry import Packer, Times
from tickgate.uplinks.thingsboard.uplink import ThingsBoard

THEIR_CLIENT = """
import os, sys, time
from tb_gateway_mqtt import TBGatewayMqttClient
client = TBGatewayMqttClient("127.0.0.1", int(sys.argv[1]), "A1_TOKEN")
client.connect()
while not client.rate_limits_received:
    time.sleep(0.01)
client.gw_connect_device("shed/air")
client.gw_send_attributes("shed/air", {"room": "loft"})
client.gw_send_telemetry("shed/air", {"ts": 1700000000123, "values": {"temperature": 21.5, "door": True, "mode": "é"}})
client.gw_disconnect_device("shed/air")
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("thingsboard")) as broker:
        yield broker


@pytest.fixture
def platform(broker, monkeypatch):
    monkeypatch.setattr(link_module, "_REPLY_TIMEOUT_S", PATIENCE_S)
    monkeypatch.setenv("TOKEN", " A1_TOKEN \r\n")
    with Platform(broker) as platform:
        platform.link = lambda **options: Link(broker.url, ThingsBoard, token_env="TOKEN", **options)
        yield platform


def test_it_says_what_their_own_client_says(platform, broker):
    folder = require_file("tb_gateway_mqtt.py").parent
    with subprocess.Popen([sys.executable, "-c", THEIR_CLIENT, str(broker.port)], cwd=folder, stdin=subprocess.PIPE):
        wait_until(lambda: platform.sent("disconnect"))
    theirs = platform.sent()
    platform.messages.clear()
    reading = replace(record(1700000000.123, temperature=21.5, door=True, mode="é"), tags={"room": "loft"})
    with platform.link() as link:
        view = link.context.view()
        view.can_reach = lambda *_: False
        link.context = replace(link.context, view=lambda: view)
        assert (link.connect(), link.send([reading])) == (Accepted(), Accepted())
        link.skip(2)
        link.idle_until(lambda: platform.sent("disconnect"))
    assert platform.sent() == theirs
    assert broker.log.read_text().count("u'A1_TOKEN'") >= 2


def test_it_keeps_within_the_size_and_the_rates_that_the_server_announces(platform):
    rates = NO_RATES | {"telemetryDataPoints": "50:1,1000:600,"}
    platform.limits = LIMITS | {"maxPayloadSize": 500, "gatewayRateLimits": rates}
    records = [record(n, **{f"value{m}": float(n) for m in range(50)}) for n in range(3)]
    with platform.link() as link:
        assert link.connect() == Accepted()

        async def send_in_a_hurry():
            sending = asyncio.create_task(link.uplink.send(records))
            while not sending.done():
                await asyncio.sleep(0.002)
                link.skip(0.1)
            return sending.result()

        began = link.time()
        assert link.run(send_in_a_hurry()) == Accepted()
        assert link.time() - began > (150 - 40) / 40
        assert link.uplink.max_batch_records == 1
    wait_until(lambda: sum(len(entry["values"]) for entry in platform.entries()) == 150)
    assert max(len(payload) for topic, payload in platform.messages if topic.endswith("telemetry")) <= 400


def test_a_plain_devices_token_is_named_as_such(platform):
    platform.limits = {key: value for key, value in LIMITS.items() if key != "gatewayRateLimits"}
    with platform.link() as link:
        assert 'Turn on "Is gateway"' in link.run(link.uplink.probe(link.context)).reason


def test_a_silent_gateways_source_is_disconnected_until_its_next_record():
    view = GatewayView()
    devices = Devices(UplinkContext(gateway="hub", sink="tb", run_blocking=None, view=lambda: view), None, "default")

    def answered(messages):
        devices.note(messages := [replace(each, accepted=True) for each in messages])
        return [each.topic.rpartition("/")[2] for each in messages]

    for at in 0, 10:
        assert answered(devices.greetings({"shed/air": [record(1, n=1.0)]}, at)) == ["connect"]
        assert answered(devices.review(at + 2)) == []
        view.silent_gateways = lambda: ["shed"]
        assert answered(devices.review(at + 3)) == ["disconnect"]
        del view.silent_gateways
        assert answered(devices.review(at + 4)) == []


def scripted(answer, login=0):
    """`answer` gives the PUBACK code for a message's body, or None for silence."""

    def script(peer, read):
        read()
        peer.sendall(bytes([0x20, 3, 0, login, 0]))
        peer.sendall(bytes([0x90, 4, *read()[:2], 0, 1]))
        while True:
            if not (packet := read()):
                peer.sendall(b"\xd0\0")
                continue
            at = 2 + int.from_bytes(packet[:2])
            if (code := answer(packet[at + 3 :])) is not None:
                peer.sendall(bytes([0x40, 3, *packet[at : at + 2], code]))

    return scripted_broker(script)


@pytest.fixture
def unanswered(monkeypatch):
    monkeypatch.setattr(link_module, "_REPLY_TIMEOUT_S", 0)
    monkeypatch.setenv("TOKEN", "A1_TOKEN")


@pytest.mark.usefixtures("unanswered")
def test_a_wrong_token_is_named_and_not_shown():
    with scripted(None, login=0x87) as url, Link(url, ThingsBoard, token_env="TOKEN") as link:
        reason = link.connect().reason
    assert ("refused the access token" in reason, "A1_TOKEN" in reason) == (True, False)


@pytest.mark.usefixtures("unanswered")
def test_a_device_that_it_will_not_make_holds_up_no_other(monkeypatch):
    monkeypatch.setattr("tickgate.net.mqtt.connection._SILENCE_TIMEOUT_S", 1.0)
    records = [record(1, "pond", n=1.0), record(1, n=2.0)]
    with (
        scripted(lambda body: None if b"pond" in body else 0) as url,
        Link(url, ThingsBoard, token_env="TOKEN") as link,
    ):
        assert link.connect() == Accepted()
        outcome = link.send(records)
    assert (outcome.delivered, [*outcome.denied]) == ({records[1].id}, [records[0].id])
    assert 'did not connect device "shed/pond"' in outcome.reason


@pytest.mark.usefixtures("unanswered")
def test_a_limit_that_is_not_announced_makes_messages_smaller_and_a_bad_one_is_rejected():
    def answer(body):
        return 0x99 if b"bad" in body else 0x97 if body.count(b'"ts"') > 30 else 0

    records = [record(n, n=float(n)) for n in range(50)]
    with scripted(answer) as url, Link(url, ThingsBoard, token_env="TOKEN") as link:
        assert link.connect() == Accepted()
        outcome = link.send(records)
        assert ("Quota exceeded" in outcome.reason, outcome.delivered) == (True, frozenset())
        link.skip(2)
        assert link.send(records[:31]) == Accepted()
        link.skip(2)
        assert isinstance(link.send([record(60, bad=1.0)]), Rejected)


def test_no_second_or_minute_has_more_than_its_limit_and_little_is_left_unused():
    limits, now, times = Limits(None, None), 0.0, []
    limits.read(json.dumps(LIMITS | {"gatewayRateLimits": NO_RATES | {"telemetryMessages": "10:1,60:60"}}).encode())
    for reply in b'{"error":"timeout"}', b"[]", b'{"maxPayloadSize":1e999}', b"\xff":
        limits.read(reply)
    while now < 600:
        times.append(now := now + limits.wait_s(1, now))
        limits.spend(1, now)
    for size, period_s in (10, 1), (60, 60):  # The server's own token buckets.
        tokens, before = size, 0.0
        for at in times:
            tokens, before = min(size, tokens + (at - before) * size / period_s) - 1, at
            assert tokens >= 0
    assert len(times) > 0.8 * 600


def values_sent(*records):
    (message,) = Packer(["min", "max", "count"], 8192, 100).pack("d", records, Times().assign(records)[0])
    return json.loads(message.payload, parse_float=str)["d"]


def test_no_number_is_written_so_that_it_would_be_stored_as_text():
    numbers = [0.1 + 0.2, 1.2345678901234567e-5, 5e-324, 1e16, -1e100, 20]
    for entry, number in zip(values_sent(*[record(at, n=n) for at, n in enumerate(numbers)]), numbers, strict=True):
        assert 1 <= -Decimal(entry["values"]["n"]).as_tuple().exponent <= 16
        assert float(entry["values"]["n"]) == pytest.approx(number, rel=0, abs=1e-16)


def test_a_streams_values_and_statistics_have_keys_of_their_own():
    merged = replace(record(1, t=2.0, t_min=9.0), stream="hour", stats={"t": Stats(2, 3.0, 4.0, 1.0, 3.0)})
    keys = {"hour_t": "2.0", "hour_t_count": "2.0", "hour_stats_t_min": "1.0", "hour_t_max": "3.0", "hour_t_min": "9.0"}
    assert values_sent(merged) == [{"ts": 1000, "values": keys}]


def test_readings_that_share_a_millisecond_get_one_each_and_keep_it_on_a_resend():
    times, records = Times(), [record(at, n=0.0) for at in (1.0001, 1.0002, 1.0011, 1.5)]
    assert [*times.assign(records)[0].values()] == [1000, 1001, 1002, 1500]
    assert times.assign(records[1:])[0][records[1].id] == 1001
    given, is_crowded = times.assign([record(2 + n / 10**4, n=0.0) for n in range(1500)])
    assert (is_crowded, max(given.values()) <= 2150 + 1000) == (True, True)


@pytest.mark.parametrize(
    ("key", "value"),
    [("device_name", "{gateway}"), ("device_name", "{sorce}"), ("username", "me"), ("device_profile", " ")],
)
def test_a_bad_option_is_refused(key, value):
    with pytest.raises(OptionError) as caught:
        ThingsBoard("mqtt://tb.example", token_env="TOKEN", **{key: value})
    assert caught.value.key == key
