import signal

import pytest

from support.process import GatewayProcess, first_deliveries, numbered
from support.servers import wait_until

pytestmark = pytest.mark.cold_start

WINDOWED = """
[gateway]
commit_every = "1m"

[node.second]
type = "window"
every = "1s"
from = ["rig"]

[sink.cloud]
type = "mqtt"
url = "{url}"
from = ["rig", "second"]
"""


def numbers(records, source="rig"):
    raw = [record for record in first_deliveries(records, source) if "stream" not in record]
    return [record["values"]["seq"] for record in raw if "seq" in record["values"]]


def window_totals(records):
    stats = [record["stats"].get("seq") for record in first_deliveries(records, "rig") if "stream" in record]
    return tuple(sum(seq[term] for seq in stats if seq) for term in ("count", "sum"))


@pytest.mark.parametrize("broker_state", ["up", "down"])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_a_stop_exits_0_and_loses_nothing_the_open_window_included(
    tmp_path, rig, source, broker, subscriber, number, broker_state
):
    graph = source + WINDOWED.format(url=broker.url)
    if broker_state == "down":
        broker.stop()
    with GatewayProcess(tmp_path, graph) as gateway:
        gateway.wait_for(f"sink.{broker_state}")
        gateway.greet(rig, "rig")
        rig.feed(numbered(range(50)))
        rig.write(numbered(range(50, 100)))  # Perhaps still in the kernel when the signal comes.
        assert gateway.stop(number) == 0
        assert gateway.logs()[-1]["event"] == "gateway.stopped"
    if broker_state == "down":
        broker.start()
    with GatewayProcess(tmp_path, graph) as gateway:
        gateway.greet(rig, "rig")
        rig.feed(numbered(range(100, 110)))
        wait_until(lambda: window_totals(subscriber.records())[0] >= 110, what="the windows")
        wait_until(lambda: 109 in numbers(subscriber.records()), what="the last reading")
    assert numbers(subscriber.records()) == list(range(110))
    assert window_totals(subscriber.records()) == (110, sum(range(110)))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"])
def test_impatient_signals_do_not_spoil_a_stop(tmp_path, rig, source, number):
    with GatewayProcess(tmp_path, source) as gateway:
        gateway.greet(rig, "rig")
        rig.write(numbered(range(10)))
        wait_until(lambda: gateway.send_signal(number) or gateway.process.poll() is not None, what="the exit")
        assert gateway.wait() == 0
    assert gateway.logs()[-1]["event"] == "gateway.stopped"
    assert numbers(gateway.records()) == list(range(10))


def test_a_frozen_broker_neither_holds_up_a_stop_nor_loses_what_it_left_unanswered(
    tmp_path, rig, source, broker, subscriber
):
    graph = source + f'[sink.cloud]\ntype = "mqtt"\nurl = "{broker.url}"\n'
    with GatewayProcess(tmp_path, graph) as gateway:
        gateway.wait_for("sink.up")
        gateway.greet(rig, "rig")
        broker.process.send_signal(signal.SIGSTOP)
        rig.feed(numbered(range(300)))
        assert gateway.stop() == 0
    broker.process.send_signal(signal.SIGCONT)
    with GatewayProcess(tmp_path, graph):
        wait_until(lambda: 299 in numbers(subscriber.records()), what="the last reading")
    assert numbers(subscriber.records()) == list(range(300))


def test_sighup_takes_up_a_valid_file_and_keeps_the_backlog_and_the_open_window(
    tmp_path, rig, source, broker, subscriber
):
    graph = source + WINDOWED.format(url=broker.url)
    broker.stop()
    with GatewayProcess(tmp_path, graph) as gateway:
        gateway.wait_for("sink.down")
        gateway.greet(rig, "rig")
        rig.feed(numbered(range(10)))
        gateway.graph_file.write_text(graph + '[sink.screen]\ntype = "stdout"\n')
        broker.start()
        gateway.send_signal(signal.SIGHUP)
        wait_until(lambda: rig.write(b"hello=1\n") or gateway.records(), what="the new sink")
        rig.feed(numbered(range(10, 20)))
        wait_until(lambda: window_totals(subscriber.records())[0] >= 20, what="the windows")
        assert gateway.stop() == 0
    assert numbers(gateway.records()) == list(range(10, 20))
    assert numbers(subscriber.records()) == list(range(20))
    assert window_totals(subscriber.records()) == (20, sum(range(20)))


def test_sighup_with_an_invalid_or_missing_file_says_why_and_goes_on(tmp_path, rig, source):
    with GatewayProcess(tmp_path, source) as gateway:
        gateway.greet(rig, "rig")
        gateway.graph_file.write_text(source + "buad = 9600\n")
        gateway.send_signal(signal.SIGHUP)
        rig.feed(numbered(range(5)))
        (error,) = gateway.wait_for("gateway.reload_refused")["errors"]
        assert "graph.toml:4" in error
        assert 'did you mean "baud"' in error

        gateway.graph_file.unlink()
        gateway.send_signal(signal.SIGHUP)
        assert "graph.toml" in gateway.wait_for("gateway.reload_refused", 2)["errors"][0]
        rig.feed(numbered(range(5, 10)))
        assert gateway.stop() == 0
    assert numbers(gateway.records()) == list(range(10))
    assert len(gateway.logs("gateway.started")) == 1


def test_renaming_the_gateway_moves_its_status_topic(tmp_path, source, broker, subscriber):
    graph = f'gateway.name = "shed"\n{source}[sink.cloud]\ntype = "mqtt"\nurl = "{broker.url}"\n'
    with GatewayProcess(tmp_path, graph) as gateway:
        wait_until(lambda: subscriber.messages, what="the first status")
        gateway.graph_file.write_text(graph.replace('"shed"', '"barn"'))
        gateway.send_signal(signal.SIGHUP)
        assert gateway.wait_for("gateway.reloaded")["changed"] == ["cloud", "rig"]
        wait_until(lambda: ("tickgate/barn", b"online") in subscriber.messages, what="the new status")
        assert [payload for topic, payload in subscriber.messages if topic == "tickgate/shed"][-1] == b"offline"
