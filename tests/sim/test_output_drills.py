"""Each fault of an output does what it says, and the safety check fails on a gateway that is made to misbehave."""

import math
from pathlib import Path

import pytest

from support.random_outputs import random_drill
from tickgate.config.graph import parse_graph
from tickgate.devices.outputs.decision import Decider, Verdict
from tickgate.devices.outputs.output import Output
from tickgate.devices.outputs.rules import RuleReader
from tickgate.devices.outputs.writer import Writer
from tickgate.service.gateway import Gateway
from tickgate.service.process import after_crash
from tickgate.sim.drills.changes import GraphFile
from tickgate.sim.drills.drill import run_drill
from tickgate.sim.drills.faults import BadFault, parse_faults
from tickgate.sim.drills.schedules import random_schedule

GRAPH = """
source.air = { driver = "sht3x", every = "4s", sim.values = { temperature = 30, humidity = 50 } }
output.fan = { driver = "dcttech", relay = 1, stale_after = "10s", on_when = "sqrt(temperature) > 5"%s }
output.pump = { driver = "dcttech", relay = 2%s }
sink.cloud = { type = "stdout" }
"""


def drill(faults, fan="", pump="", duration_s=40, graph=GRAPH):
    text = graph % tuple(keys and f", {keys}" for keys in (fan, pump))
    return run_drill(parse_graph(text), duration_s, [faults], file=GraphFile(Path("graph.toml"), text)).books


@pytest.mark.parametrize(
    ("faults", "name", "on_s", "switchings", "unsafe_s"),
    [
        ("restart gateway at 10s for 5s", "fan", 35, 4, 0),
        ("reload gateway without pump at 10s", "fan", 40, 2, 0),
        ("crash gateway at 10s for 5s", "fan", 35, 4, 0),
        ("hang fan at 9s; crash gateway at 10s for 1m", "fan", 40, 1, 25),
        ("unplug pump at 5s for 10s", "fan", 30, 4, 0),  # They are on one board.
        ("stick fan off at 5s for 10s", "fan", 30, 4, 0),
        ("Stick pump ON at 5s", "pump", 38, 1, 33),  # The stop waits 3 s for it.
        ("flip pump at 5s", "pump", 5, 2, 0),
        ("override pump on at 5s for 7s every 20s", "pump", 14, 4, 0),
        ("lose writes pump for 8s; override pump on at 5s; override pump auto at 20s", "pump", 12, 2, 0),
    ],
)
def test_the_report_has_what_a_fault_did_to_the_terminal(faults, name, on_s, switchings, unsafe_s):
    books = drill(faults)
    assert books.all_errors == []
    entry = books.to_dict()["outputs"][name]
    assert entry["switchings"] == switchings
    assert (entry["on_s"], entry["unsafe_s"]) == pytest.approx((on_s, unsafe_s), abs=1.2)
    assert f'output "{name}" was on for' in books.to_table()


def test_a_crash_loses_what_was_only_in_memory_and_a_restart_does_not():
    crashed, stopped = (drill(f"cut cloud for 20s; {how} gateway at 14s") for how in ("crash", "restart"))
    assert (crashed.all_errors, stopped.all_errors) == ([], [])
    assert [*crashed.sinks["cloud"].reasons()] == ["they were only in memory at a crash"]


def test_a_source_loses_its_board_with_the_output():
    graph = GRAPH.replace('"dcttech", relay', '"mcp23017", pin') + 'source.io = { driver = "mcp23017", pins.door = 9 }'
    books = drill("unplug fan at 10s for 20s; reload gateway without io at 35s", graph=graph)
    assert books.all_errors == []
    assert 10 <= books.sources["io"].totals()["read"] <= 16


async def nothing(*arguments, **keys):
    return True


def patched(cls, name, change):
    """`change(original, self, ...)` takes the method's place."""
    original = getattr(cls, name)
    return cls, name, lambda self, *arguments, **keys: change(original, self, *arguments, **keys)


def heedless(**changes):
    def init(original, self, limits, has_rule):
        original(self, type(limits)(**vars(limits) | changes), has_rule)

    return patched(Decider, "__init__", init)


def start_on(original, self, port, wish, is_claim=False):
    return original(self, port, wish._replace(setting=True) if is_claim else wish, is_claim=is_claim)


def replay(original, self, port, wish, is_claim=False):
    return original(self, port, wish._replace(setting=True) if is_claim and self._failures else wish, is_claim=is_claim)


def endless(original, self, command):
    original(self, command._replace(until=math.inf))


never_blind = patched(RuleReader, "verdict", lambda original, self: Verdict(original(self).demand))
COLD = "set air.temperature=10 at 6s"
MISDEEDS = {
    "it was set to on, though no command stood": (patched(Writer, "_write", start_on), ""),
    "it was left on by the gateway's stop": ((Gateway, "_make_safe", nothing), ""),
    "it was left on by a reload": ((Gateway, "_make_safe", nothing), "reload gateway without fan at 9s"),
    "it was left on by a crash": ((after_crash, "make_safe_on", nothing), "crash gateway at 9s for 1m"),
    'after its input "temperature" was stale': (never_blind, "unplug air at 5s"),
    "after its `on_when` failed": (never_blind, "set air.temperature=-5 at 5s"),
    "after `never_when` was true": (never_blind, "set air.humidity=90 at 5s", 'never_when = "humidity > 80"'),
    "after it had been on for its `max_on`": (heedless(max_on_s=math.inf), "", 'max_on = "9s"'),
    "and `min_on` is 20 s": (heedless(min_on_s=0), COLD, 'min_on = "20s"'),
    "and `min_off` is 9 s": (heedless(min_off_s=0), f"{COLD} for 5s", 'min_off = "9s"'),
    'it went on while "fan" was on': (
        (Output, "_blocker", lambda _: ""),
        "override pump on at 5s",
        'never_with = ["pump"]',
    ),
    "after its command had ended": (patched(Decider, "command", endless), "override pump on at 5s for 5s"),
    "it was set to on, though its rule did not": (
        patched(Writer, "_write", replay),
        f"{COLD}; unplug fan at 5s for 15s",
    ),
    "a fault kept it on": ((Output, "problems", lambda self, now: []), "stick pump on at 1s", "", "", 50),
}


@pytest.mark.parametrize("told", MISDEEDS)
def test_a_gateway_that_misbehaves_fails_and_the_true_one_passes(told, monkeypatch):
    patch, *arguments = MISDEEDS[told]
    assert drill(*arguments).all_errors == []
    monkeypatch.setattr(*patch)
    books = drill(*arguments)
    assert any(told in error for error in books.safety.errors), books.safety.errors
    assert not books.to_dict()["passed"]


def test_a_status_that_gives_a_state_which_the_terminal_lacks_fails(monkeypatch):
    monkeypatch.setattr(Writer, "_check", lambda self, port: self._sleep(1000))
    (error,) = drill("stick fan off at 1s").all_errors
    assert "its terminal was not as the status gave it" in error


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("stick fan at 5s", 'say on or off, as in "stick fan on at 5m for 10m"'),
        ("stick fan 40", "this output is on or off"),
        ("override fan 40 at 5s", "it is a switch"),
        ("override fan on", 'say when, as in "override fan on at 10m"'),
        ("flip fan at 5s for 1s", "use `stick`"),
        ("stick air on", "stick is for an output; a source takes"),
        ("cut fan", "an output takes unplug, noise, hang, stick"),
    ],
)
def test_a_bad_fault_names_its_cause(fault, message):
    with pytest.raises(BadFault, match=message):
        parse_faults([fault], parse_graph(GRAPH % ("", "")))


def test_all_faults_draws_those_of_outputs_as_they_are_typed():
    plan, file = parse_graph(text := GRAPH % ("", "")), GraphFile(Path("graph.toml"), text)
    faults = random_schedule(60, plan, 600, 1, file)
    assert {"stick", "lose-writes", "flip", "override", "crash"} <= {fault.action for fault in faults}
    faults = [fault for fault in faults if not fault.change]
    assert parse_faults(map(str, faults), plan) == faults


def test_an_output_that_is_safe_when_on_keeps_its_min_on_from_the_start():
    graph = GRAPH.replace('"dcttech", relay', '"modbus", port = "/dev/x", coil')
    books = drill("set air.temperature=10", 'safe = "on", min_on = "20s"', graph=graph)
    assert books.all_errors == []
    assert books.terminals["fan"].on_s == pytest.approx(20, abs=1)


def test_failed_reads_do_not_switch_off_an_output_that_is_safe_when_on():
    graph = GRAPH.replace('"dcttech", relay', '"modbus", port = "/dev/x", coil')
    books = drill("hang fan at 5s for 20s", 'safe = "on", min_off = "20s"', graph=graph)
    assert (books.all_errors, books.terminals["fan"].switchings) == ([], 1)


@pytest.mark.parametrize("driver", ['"dcttech", relay', '"gpio", pin', '"mcp23017", pin'])
def test_a_load_rests_for_min_off_after_a_short_loss_of_power(driver):
    books = drill("unplug fan at 21s for 1s", 'min_off = "15s"', graph=GRAPH.replace('"dcttech", relay', driver))
    assert (books.all_errors, books.terminals["fan"].switchings) == ([], 2)


@pytest.mark.parametrize("seed", range(4))
def test_no_output_is_unsafe_under_random_rules_commands_faults_and_restarts(seed):
    """`make drills` runs a thousand more, and longer."""
    graph, books = random_drill(seed, 120)
    assert books.all_errors == [], "\n".join([graph, *books.faults])


def test_a_damaged_read_of_an_expander_switches_no_other_output_on():
    graph = GRAPH.replace('"dcttech", relay', '"pcf8574", pin').replace('"sht3x"', '"sht3x", bus = 3')
    faults = ["unplug fan at 1s for 1s every 4s; noise fan at 1s"]
    assert run_drill(parse_graph(graph % (', every = "1s"', "")), 30, faults, seed=3).books.all_errors == []


def test_a_reload_of_one_of_a_pair_does_not_pulse_the_other():
    graph = GRAPH.replace('"dcttech", relay = 1', '"lcus", port = "/dev/x"').replace('"dcttech", relay', '"gpio", pin')
    faults = "set air.temperature=10 for 6s; override pump on at 3s; reload gateway with pump.min_off=1s at 20s"
    books = drill(faults, 'never_with = ["pump"]', graph=graph)
    assert (books.all_errors, books.terminals["fan"].switchings) == ([], 2)


def test_a_usb_board_that_hung_through_a_reload_is_claimed_again():
    both = "reload gateway without fan, pump at 15s for 5s"
    books = drill(f"hang fan at 5s for 20s; {both}; set air.temperature=10 at 30s", duration_s=50)
    assert books.all_errors == []
    assert books.terminals["fan"].on_s < 35


def test_a_run_that_the_gateway_could_not_see_starts_no_min_off():
    books = drill(
        "hang pump at 16s for 4s; flip pump at 17s; override pump on at 25s", pump='min_off = "15s", every = "1s"'
    )
    assert (books.all_errors, books.terminals["pump"].switchings) == ([], 4)


def test_a_drill_tells_of_a_removed_load_that_a_source_pulls_up(monkeypatch):
    monkeypatch.delattr("tickgate_drivers.pcf8574.driver.Pcf8574.check_active_high")
    graph = GRAPH.replace('"dcttech", relay', '"pcf8574", pin') + 'source.io = { driver = "pcf8574" }'
    (error, *_) = drill(
        "restart gateway without pump at 5s", pump='active = "high"', duration_s=9, graph=graph
    ).all_errors
    assert 'output "pump": it was set to on, though no gateway had it' in error


def test_a_check_that_raises_fails_the_drill(monkeypatch):
    monkeypatch.setattr("tickgate.sim.drills.health_check.HealthCheck._judge_problem", lambda *_: 1 / 0)
    assert "ZeroDivisionError" in drill("unplug fan at 1s", duration_s=15).all_errors[0]
