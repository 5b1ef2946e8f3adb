"""Chips behind TCA9548A switches, on a simulated bus where two chips that answer at once mix their bits."""

import asyncio
import fcntl
import json
from pathlib import Path

import pytest

from support.gateway import VirtualRun
from support.shared import vectors
from tickgate.config.graph import load_graph, parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.i2c.link import I2CHardware
from tickgate.devices.buses.i2c.setup import I2CSetup
from tickgate.devices.buses.i2c.sim_switch import SwitchModel
from tickgate.devices.buses.setup import Search
from tickgate.kit.models import Refused
from tickgate.testing import simulate
from tickgate_drivers.bme280.driver import Bme280


def chip(name, channel, switch=0x70, driver="sht4x", keys=""):
    """It measures a temperature that tells where it is."""
    mux = "" if channel is None else f"mux = {{ address = {switch}, channel = {channel} }}"
    value = f"sim.values.temperature = {10 * (switch - 0x70) + (channel or 0)}"
    return f'[source.{name}]\ndriver = "{driver}"\nevery = "1s"\n{mux}\n{value}\n{keys}\n'


def relay(name, channel, when, pin=0):
    keys = f'driver = "pcf8574"\npin = {pin}\nactive = "low"\nmux.channel = {channel}\non_when = "a.temperature {when}"'
    return f"[output.{name}]\n{keys}\n"


def switch_at(machine, address):
    return next(model for (_, at), model in machine.hardware(I2CHardware).switches.items() if at == address)


def refuse(*arguments):
    raise Refused


def temperatures(run):
    found = {}
    for record in run.records:
        found.setdefault(record["source"], set()).add(round(record["values"]["temperature"]))
    return found


def failures(run):
    return {source.name: source.health.failures for source in run.gateway.topology.sources if source.health.failures}


@pytest.mark.parametrize("case", vectors("tca9548a"))
def test_a_channel_is_open_for_one_transfer(case):
    written = []

    def listen(machine):
        switch = switch_at(machine, 0x70)
        switch.write = lambda data, write=switch.write: written.append(data.hex()) or write(data)

    VirtualRun(chip("a", case["input"]["channel"]), prepare=listen).run_for(1)
    assert written == [case["expect"]["write"], "00"] * (len(written) // 2) != []


def test_sixteen_chips_share_an_address_on_two_switches_that_an_earlier_program_left_open():
    def leave_open(machine):
        for address in (0x70, 0x71):
            switch_at(machine, address).write(b"\xff")
            switch_at(machine, address).stop()

    graph = "".join(chip(f"c{n}{channel}", channel, 0x70 + n) for n in (0, 1) for channel in range(8))
    run = VirtualRun(graph + chip("main", None, driver="bme280"), prepare=leave_open).run_for(2.5)
    assert temperatures(run) == {"main": {0}} | {f"c{n}{at}": {10 * n + at} for n in (0, 1) for at in range(8)}
    assert failures(run) == {}


def test_a_switch_that_resets_while_its_chip_measures_costs_nothing():
    async def script(run):
        for _ in range(600):
            await asyncio.sleep(0.004)
            switch_at(run.machine, 0x70).__post_init__()

    run = VirtualRun(chip("a", 3)).play(script)
    assert (temperatures(run), failures(run)) == ({"a": {3}}, {})


def test_a_switch_that_missed_its_closing_is_closed_before_another_opens():
    def miss_once(machine):
        switch, closings = switch_at(machine, 0x70), iter(range(1000))
        write = switch.write
        switch.write = lambda data: refuse() if data == b"\0" and next(closings) % 2 else write(data)

    run = VirtualRun(chip("a", 1) + chip("b", 2, 0x71), prepare=miss_once).run_for(3)
    assert (temperatures(run), failures(run)) == ({"a": {1}, "b": {12}}, {})


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda switch, device: setattr(switch, "write", refuse), "no answer from the switch at 0x70"),
        (lambda switch, device: setattr(switch, "stop", switch.__post_init__), "switch 0x70 did not stay open"),
        (lambda switch, device: device.unplug(), "no answer from address 0x44 on channel 1 of switch 0x70"),
    ],
)
def test_the_status_tells_the_switch_from_its_chip_and_the_others_go_on(spoil, reason):
    async def script(run):
        switch, device = switch_at(run.machine, 0x70), run.machine.devices["a"]
        spoil(switch, device)
        await asyncio.sleep(10)
        (problem,) = run.gateway.problems()
        assert (problem.name, reason in problem.text) == ("a", True), problem
        for name in {"write", "stop"} & vars(switch).keys():
            delattr(switch, name)
        device.plug_in()
        await asyncio.sleep(20)
        assert not run.gateway.problems()

    run = VirtualRun(chip("a", 1) + chip("b", 1, 0x71) + chip("main", None, driver="bme280")).play(script)
    assert failures(run).keys() == {"a"}


def test_a_chip_that_holds_the_bus_is_named_by_its_channel_and_all_go_on_once_it_lets_go():
    async def script(run):
        run.machine.devices["b"].hung_until = run.machine.clock.monotonic() + 20
        await asyncio.sleep(15)
        assert ["on channel 2 of switch 0x71" in problem.text for problem in run.gateway.problems()] == [True, True]
        await asyncio.sleep(15)
        assert not run.gateway.problems()

    assert temperatures(VirtualRun(chip("a", 1) + chip("b", 2, 0x71)).play(script)) == {"a": {1}, "b": {12}}


def test_no_other_process_has_the_bus_while_a_channel_is_open():
    is_free = []

    def try_to_lock(machine):
        with Path(machine.hardware(I2CHardware).path("/dev/i2c-1")).open() as bus:
            try:
                is_free.append(fcntl.flock(bus, fcntl.LOCK_EX | fcntl.LOCK_NB) is None)
            except BlockingIOError:
                is_free.append(False)

    async def script(run):
        model = run.machine.devices["a"].model
        model.read = lambda count, read=model.read: try_to_lock(run.machine) or read(count)
        await asyncio.sleep(0.5)
        try_to_lock(run.machine)

    VirtualRun(chip("a", 1)).play(script)
    assert (set(is_free[:-1]), is_free[-1]) == ({False}, True)


def test_the_same_pin_of_two_expanders_is_two_outputs_and_a_reload_that_moves_one_leaves_it_safe():
    graph = chip("a", 1) + relay("off", 2, "< 0") + relay("beside", 2, "> 0", pin=1)

    async def script(run):
        await asyncio.sleep(3)
        on, off = (run.machine.devices[name].world for name in ("on", "off"))
        assert [[each.driven(0), each.driven(1)] for each in (on, off)] == [[False, True], [True, False]]
        run.machine.follow(parse_graph(moved := graph + relay("on", 4, "> 0")))
        await run.reload(moved)
        await asyncio.sleep(3)
        assert (on.driven(0), run.machine.devices["on"].world.driven(0)) == (True, False)

    VirtualRun(graph + relay("on", 3, "> 0")).play(script)


def test_a_drill_strikes_only_the_chip_that_it_names(tmp_path):
    (tmp_path / "graph.toml").write_text(chip("a", 1) + chip("b", 2) + relay("on", 3, "> 0") + relay("off", 4, "< 0"))
    run = simulate(tmp_path / "graph.toml", "70s", faults="unplug b at 5s for 20s\nunplug off at 5s for 20s")
    assert run.books["sources"]["b"]["read"] + 19 < run.books["sources"]["a"]["read"] >= 70


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (chip("a", 1) + chip("b", 1), "0x44 on channel 1 of switch 0x70 is also that of source"),
        (chip("a", None) + chip("b", None), "its own channel of a switch"),
        (chip("a", 1) + chip("b", None), 'source "b", which is on /dev/i2c-1 itself and so answers on every channel'),
        (chip("a", 1, 0x76) + chip("b", None, driver="bme280"), 'also that of the switch of source "a"'),
        (chip("a", 1, 0x76) + chip("b", 1, driver="bme280"), 'also that of the switch of source "a"'),
        (chip("a", 1) + relay("x", 2, "> 0") + relay("y", 2, "> 0"), "the two would fight"),
        (chip("a", 8), "mux.channel"),
        (chip("a", 1, 70), "cannot be at 0x46. Use 0x70 to 0x77"),
        (chip("a", None, keys="mux = { address = 0x70 }"), "channel"),
    ],
)
def test_check_refuses_what_would_answer_at_once(graph, message):
    with pytest.raises(InvalidGraph, match=message):
        parse_graph(graph)


def test_switches_on_another_bus_are_no_clash():
    assert (
        len(parse_graph(chip("a", 1, 0x76, keys="bus = 3") + chip("b", None) + chip("c", 1, keys="bus = 4")).sources)
        == 3
    )


def test_scan_leaves_a_strange_switch_as_it_was_and_never_asks_it_for_an_id():
    written = []

    async def script(run):
        hardware = run.machine.hardware(I2CHardware)
        (bus, _), strange = next(iter(hardware.switches)), SwitchModel(None, left_open=0x08)
        hardware.switches[bus, 0x77] = strange
        strange.write = lambda data, write=strange.write: written.append(data) or write(data)
        search = Search(run.machine, None, lambda bus: {"bme280": Bme280}, {"i2c": [1]}, 0, lambda text: None)
        found = await I2CSetup().scan([run.plan.sources[0].bus_user], search)
        assert [(each.place[11:], each.source or each.note) for each in found] == [
            ("0x70", "an I2C switch"),
            ("0x44 on channel 1 of switch 0x70", "a"),
            ("0x77", "an I2C switch"),
        ]
        assert strange.open_channels == 0x08

    VirtualRun(chip("a", 1)).play(script)
    assert {data[0].bit_count() for data in written} == {0, 1}


def test_scan_adds_the_chips_behind_a_switch_and_doctor_reaches_them(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    light = '[source.light]\ndriver = "bh1750"\nmux = { address = 0x77, channel = 6 }\n'
    Path("bench.toml").write_text(chip("a", 0, 0x77) + chip("b", 5, 0x77) + chip("c", None, driver="bme280") + light)
    said = cli("scan", "--simulate", "--devices", "bench.toml", "--i2c", "--add").stdout
    assert "mux = {address = 0x77, channel = 5}" in Path("graph.toml").read_text()
    keys = said.partition("add source NAME DRIVER ")[2].splitlines()[0].split()
    cli("add", "source", "light", "bh1750", *keys)
    places = [
        (each.driver_name, each.address.mux and each.address.mux.channel)
        for each in load_graph(Path("graph.toml")).sources[1:]
    ]
    assert places == [("bme280", None), ("sht4x", 0), ("sht4x", 5), ("bh1750", 6)]
    findings = json.loads(cli("doctor", "--simulate", "--json", "graph.toml").stdout)
    assert json.dumps(findings).count("it gives readings") == 4
    assert "a chip answers at 0x23" in json.dumps(findings)
