"""The `sparkplug` sink against Mosquitto. `Host` decodes each message, and checks the rules that all must keep."""

import asyncio
import json
import signal
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import pytest
from paho.mqtt.publish import single

from support.mosquitto import Link, Mosquitto, Subscriber
from support.records import record
from support.relay import Relay
from support.servers import wait_until
from support.sparkplug import Host, schema
from tickgate.kit import Accepted, OptionError, TryAgain
from tickgate.uplinks.mqtt import keeper
from tickgate.uplinks.sparkplug import link as link_module
from tickgate.uplinks.sparkplug import uplink as uplink_module
from tickgate.uplinks.sparkplug.uplink import Sparkplug

ACL = """
topic readwrite #
user limited
topic readwrite spBv1.0/+/NBIRTH/#
topic readwrite spBv1.0/+/NDEATH/#
topic readwrite spBv1.0/+/DBIRTH/#
topic readwrite spBv1.0/+/DDATA/+/air
"""
_groups = count()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparkplug")
    (folder / "acl").write_text(ACL)
    with Mosquitto(folder, f"acl_file {folder}/acl\nlog_type all") as broker:
        yield broker


@pytest.fixture
def plant(broker, monkeypatch):
    """A group of its own, with a host that listens to it."""
    monkeypatch.setattr(keeper, "_PAUSE_S", 0)
    group = f"plant{next(_groups)}"
    with Subscriber(broker, f"spBv1.0/{group}/#") as subscriber:
        host = Host(subscriber.messages)
        host.group = group
        host.link = lambda url=broker.url, **options: Link(url, Sparkplug, group=group, client_id=group, **options)
        host.publish = lambda topic, payload, **more: single(
            topic, payload, 1, hostname="127.0.0.1", port=broker.port, **more
        )
        yield host


def command(name, **value):
    payload = schema()["Payload"](timestamp=1)
    payload.metrics.add(name=name, datatype=11, **value)
    return payload.SerializeToString()


def now(ago_s=0.0, source="air", **values):
    return record(time.time() - ago_s, source, **values)


@contextmanager
def frozen(broker):
    broker.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        broker.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize(("protocol", "confirm", "qos"), [("5", "echo", 0), ("3.1.1", "ping", 0), ("5", "ack", 1)])
def test_a_session_from_birth_to_death(plant, broker, protocol, confirm, qos):
    reading = now(temperature=-20.5, door=True, mode="café")
    with plant.link(protocol=protocol, confirm=confirm) as link:
        assert (link.connect(), link.send([reading])) == (Accepted(), Accepted())
    wait_until(lambda: plant.heard("NDEATH"))
    assert plant.story()[:4] == ["NBIRTH", "DBIRTH air", "DDATA air", "NDEATH"]
    assert plant.heard("DBIRTH")[0].values == plant.heard("DDATA")[0].values == reading.values
    assert plant.data("temperature") == [(-20.5, reading.time_ns // 10**6, False)]

    wait_until(lambda: f"Received DISCONNECT from {plant.group}\n" in broker.log.read_text())
    log = broker.log.read_text().partition(f"as {plant.group} (")[2]
    assert log.split(", ")[1] == "c1"  # principles-persistence-clean-session
    assert f"(r0, q1).\n{log.split('(r0, q1).')[1].splitlines()[1]}".endswith(f"{plant.group}/NDEATH/shed")  # The will.
    assert log.index("/NCMD/shed (QoS 1)") < log.index("Received PUBLISH")  # message-flow-edge-node-ncmd-subscribe
    published = [line for line in log.splitlines() if f"Received PUBLISH from {plant.group} " in line]
    assert [f"q{qos}, r0" in line for line in published if "NDEATH" not in line] == [True] * 3


def test_seq_wraps_and_large_batches_are_split_to_fit(plant):
    records = [now(n=float(n), m=0.0) for n in range(200)]
    with plant.link(max_packet=180, stats=[]) as link:
        assert link.connect() == Accepted()
        for start in range(0, 200, 100):
            batch = [replace(each, source=f"s{n}") for n, each in enumerate(records[start : start + 100])]
            assert link.send(batch) == Accepted()
        assert link.send([replace(each, source="s0", time_ns=each.time_ns - 10**12) for each in records]) == Accepted()
    wait_until(lambda: plant.heard("NDEATH"))
    assert [value for value, _, _ in plant.data("n")] == [*range(200)] * 2
    assert max(each.payload.seq for each in plant.heard()) == 255
    assert max(each.payload.ByteSize() for each in plant.heard()) < 150


def test_the_will_matches_its_birth_and_bd_seq_goes_on_across_connections_and_runs(plant, broker, tmp_path):
    with Relay(broker.url) as relay:
        for _ in range(2):
            with plant.link(relay.url) as link:
                link.context = replace(link.context, state_folder=tmp_path)
                assert isinstance(link.connect(), TryAgain)  # No CONNECT was sent, so no number is used.
                for _ in range(2):
                    deaths, losses = len(plant.heard("NDEATH")), len(link.losses)
                    with relay.open():
                        assert link.connect() == Accepted()
                    link.idle_until(lambda n=deaths, m=losses: len(plant.heard("NDEATH")) > n and len(link.losses) > m)
        assert [each.values["bdSeq"] for each in plant.heard()] == [0, 0, 1, 1, 2, 2, 3, 3]
        for stored in "255", "\0\0\0\0":
            next(tmp_path.iterdir()).write_text(stored)
            with plant.link(relay.url) as link, relay.open():
                link.context = replace(link.context, state_folder=tmp_path)
                assert link.connect() == Accepted()
    wait_until(lambda: len(plant.heard("NBIRTH")) == 6)
    assert [each.values["bdSeq"] for each in plant.heard("NBIRTH")[4:]] == [0, 0]


def test_only_a_fresh_rebirth_command_is_obeyed(plant):
    topic, rebirth = f"spBv1.0/{plant.group}/NCMD/shed", command("Node Control/Rebirth", boolean_value=True)
    plant.publish(topic, rebirth, retain=True)
    others = [command("Node Control/Rebirth", boolean_value=False), command("pump", boolean_value=True)]
    with plant.link() as link:
        assert link.connect() == Accepted()
        link.run(link.uplink._link.subscribe_again())  # So the retained one comes after the birth too.
        for payload in *others, rebirth[:-1], b"\xff" * 20, b"":
            plant.publish(topic, payload)
        assert link.send([now(temperature=1.0)]) == link.send([now(temperature=2.0)]) == Accepted()
        plant.publish(topic, rebirth)
        link.idle_until(lambda: len(plant.heard("DBIRTH")) == 2)
    assert plant.story()[:6] == ["NBIRTH", "DBIRTH air", "DDATA air", "DDATA air", "NBIRTH", "DBIRTH air"]
    assert [each.values["bdSeq"] for each in plant.heard("NBIRTH")] == [0, 0]
    assert plant.heard("DBIRTH")[1].values == {"temperature": 2.0}


def test_it_waits_for_its_primary_host_and_leaves_with_it(plant, monkeypatch):
    def state(online, timestamp):
        payload = json.dumps({"online": online, "timestamp": timestamp})
        plant.publish(f"spBv1.0/STATE/{plant.group}", payload, retain=True)

    monkeypatch.setattr(uplink_module, "_FIRST_HOST_WAIT_S", 0.02)
    state(False, 5)
    with plant.link(primary_host=plant.group) as link:
        assert "is not online" in link.run(link.uplink.probe(link.context)).reason
        assert "is not online" in link.connect().reason
        link.run(link.uplink.disconnect())

        async def connect_while_it_starts():
            connecting = asyncio.create_task(link.uplink.connect(link.context))
            while not (link.uplink._link and link.uplink._link._host_time_ms == 5):
                await asyncio.sleep(0.01)
            await asyncio.to_thread(state, True, 4)  # Older than its death.
            assert (connecting.done(), plant.heard()) == (False, [])
            await asyncio.to_thread(state, True, 10)
            return await connecting

        assert link.run(connect_while_it_starts()) == Accepted()
        state(False, 9)  # The will of the connection that it has replaced.
        for garbled in "OFFLINE", "[]", '{"online":false,"timestamp":"x"}', '{"online":0,"timestamp":11}':
            plant.publish(f"spBv1.0/STATE/{plant.group}", garbled)
        assert (link.send([now(n=1.0)]), link.send([now(n=2.0)]), link.losses) == (Accepted(), Accepted(), [])
        state(False, 10)
        link.idle_until(lambda: link.losses)
        outcome = link.send([now(n=3.0)])
        assert ("is not online" in outcome.reason, outcome.delivered) == (True, frozenset())
    wait_until(lambda: plant.heard("NDEATH"))
    assert plant.story()[:5] == ["NBIRTH", "DBIRTH air", "DDATA air", "DDATA air", "NDEATH"]


@pytest.mark.parametrize("confirm", ["echo", "ping"])
def test_what_a_silent_broker_was_sent_is_not_delivered(plant, broker, monkeypatch, confirm):
    with plant.link(confirm=confirm) as link:
        assert link.connect() == Accepted()
        monkeypatch.setattr(link_module, "_ANSWER_TIMEOUT_S", 0.02)
        with frozen(broker):
            outcome = link.send([now(n=1.0)])
        assert ("stopped answering" in outcome.reason, outcome.delivered) == (True, frozenset())


@pytest.mark.parametrize(("confirm", "words"), [("echo", "did not come back"), ("ack", "Not authorized")])
def test_what_the_acl_denies_is_not_delivered_nor_anything_behind_it(plant, confirm, words):
    records = [now(n=1.0), now(source="pond", n=2.0)]
    with plant.link(username="limited", confirm=confirm) as link:
        assert link.connect() == Accepted()

        async def send_impatiently():
            sending = asyncio.create_task(link.uplink.send(records))
            while not sending.done():
                await asyncio.sleep(0.01)
                client = link.uplink._link._client
                link.skip(5 if confirm == "echo" and client.pongs == client.pings else 0)
            return sending.result()

        outcome = link.run(send_impatiently())
        assert (words in outcome.reason, "DDATA/shed/pond" in outcome.reason) == (True, True)
        assert outcome.delivered == {records[0].id}
        assert link.send([now(n=3.0)]).delivered == frozenset()


@pytest.mark.parametrize(
    "options", [{"group": "a/b"}, {"node": "+"}, {"primary_host": "#"}, {"node": ""}, {"group": "STATE"}]
)
def test_a_bad_id_is_refused(options):
    with pytest.raises(OptionError) as caught:
        Sparkplug("mqtt://broker.example", **options)
    assert [caught.value.key] == [*options]
