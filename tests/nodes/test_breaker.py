import asyncio
import json

from nodes.routing_rig import Rig
from support.gateway import VirtualRun
from tickgate.nodes.breaker import Breaker


def rig_for(*links):
    rig = Rig([Breaker("b", errors=2, within_s=10, retry_after_s=30)], "feed>b", "b>near", "near>far", *links)
    rig["far"].failing = True
    return rig


def test_errors_open_it_and_only_a_trial_that_passes_closes_it(capsys):
    rig = rig_for("b:fallback>spare")
    for number in range(4):
        rig.send("feed", number)
    rig.wait(31)
    rig.send("feed", 4, 5, 6)
    rig.wait(31)
    rig["far"].failing = False
    rig.send("feed", 7, 8, 9)
    rig.wait(1)
    assert (rig["far"].got, rig["spare"].got) == ([0, 1, 4, 7, 8, 9], [2, 3, 5, 6])
    assert rig["b"].is_balanced()
    events = [json.loads(line)["event"] for line in capsys.readouterr().err.splitlines() if '"breaker.' in line]
    assert events == [f"breaker.{state}" for state in ("open", "half_open", "open", "half_open", "closed")]


def test_errors_far_apart_leave_it_closed():
    rig = rig_for()
    for number in range(5):
        rig.send("feed", number)
        rig.wait(11)
    assert (rig["b"].trips, len(rig["far"].got)) == (0, 5)


def test_with_no_fallback_it_drops_and_counts_and_makes_no_trial_during_an_outage():
    rig = rig_for()
    rig["far"].down = True
    for number in range(5):
        rig.send("feed", number)
        rig.wait(31)
    assert (rig["far"].got, rig["b"].books.dropped, rig["b"].trips) == ([], 5, 1)
    assert rig["b"].is_balanced()


def test_a_graph_files_breaker_diverts_records_during_an_uplinks_outage():
    graph = """
        [source.air]
        driver = "bme280"
        every = "1s"
        [node.b]
        type = "breaker"
        retry_after = "5s"
        [sink.main]
        type = "stdout"
        from = "b"
        [sink.spare]
        type = "stdout"
        from = "b.fallback"
    """
    states = []

    async def script(run):
        for up in (True, False, True):
            run.uplinks["main"].up = up
            await asyncio.sleep(30)
            states.append(run.node("b").state)

    run = VirtualRun(graph).play(script)
    main, spare = (len(uplink.records) for uplink in run.uplinks.values())
    assert states == ["closed", "open", "closed"]
    assert spare >= 28
    assert main + spare == run.node("b").books.received
