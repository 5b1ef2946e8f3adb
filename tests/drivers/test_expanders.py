"""The expanders' traps, in a whole gateway whose simulated chip is watched pin by pin."""

import asyncio
from contextlib import closing

import pytest

from support.gateway import VirtualRun
from support.shared import vectors
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.registry import Buses
from tickgate.kit import NoReply
from tickgate.sim.hardware.machine import SimulatedMachine
from tickgate.sim.virtual_time import VirtualLoop

AIR = '[source.air]\ndriver = "sht3x"\nevery = "1s"\nsim.values.temperature = 20\n'
each_chip = pytest.mark.parametrize("chip", ["mcp23017", "pcf8574"])


def source(chip, keys='pins = { door = 0 }\nactive = "low"'):
    return f'[source.shed]\ndriver = "{chip}"\n{keys}\n'


def output(chip, pin, keys='active = "low"'):
    rule = 'from = ["air"]\non_when = "temperature > 28"'
    return f'[output.relay{pin}]\ndriver = "{chip}"\npin = {pin}\n{rule}\n{keys}\n'


class Bench(VirtualRun):
    """`left` is what another program wrote before the start. `seen` has the levels that each pin has had since."""

    def __init__(self, graph, left=()):
        super().__init__(AIR + graph, prepare=self._watch)
        self.seen, self.left = {}, left

    def _watch(self, machine):
        self.chip = next(device for name, device in machine.devices.items() if name != "air")
        self.script, drive = self.chip.world.script, self.chip.world.drive
        for data in self.left:
            self.chip.model.write(bytes.fromhex(data))

        def watched(pin, level):
            self.seen.setdefault(pin, set()).add(level)
            drive(pin, level)

        self.chip.world.drive = watched

    def levels(self, *pins):
        return [self.chip.world.driven(pin) for pin in pins]

    def shed(self):
        return [record["values"] for record in self.records if record["source"] == "shed"]

    def problems(self):
        return " ".join(problem.text for problem in self.gateway.problems())

    def dip(self):
        """Too short for any transfer to fail."""
        self.chip.unplug()
        self.chip.plug_in()

    async def switch(self, on):
        self.machine.devices["air"].world.script["temperature"] = 30 if on else 20
        await asyncio.sleep(2)


@each_chip
def test_outputs_that_switch_at_once_all_hold_and_no_relay_closes_at_the_start(chip):
    async def script(run):
        await run.switch(False)
        assert run.levels(1, 2, 3) == [True] * 3
        assert not any(False in levels for levels in run.seen.values())
        await run.switch(True)
        assert run.levels(1, 2, 3) == [False] * 3
        assert not run.problems()

    assert Bench(source(chip) + "".join(output(chip, pin) for pin in (1, 2, 3))).play(script).levels(1, 2) == [True] * 2


@each_chip
def test_an_output_that_a_reload_adds_takes_turns_with_those_that_stay(chip):
    async def script(run):
        await run.switch(True)
        run.seen.clear()
        await run.reload(AIR + output(chip, 1) + output(chip, 2) + source(chip))
        await run.switch(True)
        assert (run.seen[1], run.levels(2)) == ({False}, [False])
        await run.switch(False)
        run.seen.clear()
        await asyncio.sleep(15)
        assert (run.levels(1, 2), run.seen, run.problems()) == ([True, True], {}, "")

    Bench(output(chip, 1)).play(script)


@pytest.mark.parametrize(
    ("chip", "left"), [("mcp23017", ["1440", "009f"]), ("mcp23017", ["1440", "009f", "0aa0"]), ("pcf8574", ["df"])]
)
@pytest.mark.parametrize("ours", ["source", "every pin", "output"])
def test_another_programs_outputs_stay_as_they_are(chip, left, ours):
    graph = {"source": source(chip), "every pin": source(chip, ""), "output": source(chip) + output(chip, 1)}[ours]

    async def script(run):
        await run.switch(True)
        assert run.levels(1)[0] is False or ours != "output"
        assert not run.problems()

    run = Bench(graph, left).play(script)
    assert (run.seen.get(5), run.seen.get(6)) == (({False}, {True}) if ours == "output" else (None, None))
    assert run.shed()[-1].get("pin_6", True)


@pytest.mark.parametrize("pins", ["pins = { pin_0 = 0 }", ""])
def test_a_pcf8574s_input_that_is_low_at_the_first_write_is_not_held_low(pins):
    async def script(run):
        await run.switch(True)
        del run.script["pin_0"]
        await run.switch(False)

    run = Bench(output("pcf8574", 1, "") + source("pcf8574", f"{pins}\nsim.values.pin_0 = false")).play(script)
    assert (run.seen[0], run.seen[1]) == ({True}, {True, False})
    assert (run.shed()[0]["pin_0"], run.shed()[-1]["pin_0"]) == (False, True)


def test_a_pcf8574s_output_keeps_the_input_mask_in_keys_that_work_with_no_source():
    (planned,) = parse_graph(AIR + source("pcf8574") + output("pcf8574", 1, "inputs = ['P4']")).outputs
    assert planned.driver.shared_keys() == {"inputs": [0, 4]}

    async def script(run, only):
        run.script["pin_0"] = False
        await only[0].claim(only[1], True)
        assert run.levels(0) == [True]

    on_the_bus(output("pcf8574", 1, "inputs = [0, 4]"), script)


@each_chip
def test_a_chip_that_was_reset_unnoticed_is_mended(chip):
    pull = 'pull = "up"' * (chip == "mcp23017")

    async def script(run):
        await run.switch(True)
        run.dip()
        await asyncio.sleep(12)
        assert (run.levels(1, 2), run.problems()) == ([False, False], "")

    run = Bench(source(chip, f"pins.door = 0\n{pull}") + output(chip, 1) + output(chip, 2)).play(script)
    assert {values["door"] for values in run.shed()} == {True}


def on_the_bus(graph, script):
    """`script(run, *outputs)` calls the drivers itself: each output is a driver and its port."""

    async def play():
        with closing(SimulatedMachine(run.plan, 0)) as machine, closing(Buses(machine)) as buses:
            run._watch(machine)
            plans = run.plan.outputs
            await script(run, *[(p.driver, await buses.output_link(p.driver, p.address).open()) for p in plans])

    run = Bench(graph)
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        runner.run(play())


@each_chip
def test_no_output_brings_back_the_level_that_another_had_before_the_chip_went(chip):
    async def script(run, one, other):
        await other[0].claim(other[1], True)  # Its safe level.
        await other[0].write(other[1], False)
        run.chip.unplug()
        with pytest.raises(NoReply):
            await other[0].read_back(other[1])
        run.chip.plug_in()
        await one[0].claim(one[1], True)
        assert run.levels(2) != [False]

    on_the_bus(output(chip, 1) + output(chip, 2), script)


@each_chip
def test_an_output_waits_while_another_has_the_chip(chip):
    async def script(run, one, other):
        async with other[1].turn():
            claim = asyncio.create_task(one[0].claim(one[1], False))
            await asyncio.sleep(1)
            assert run.seen == {}
        await claim
        assert run.levels(1) == [False]

    on_the_bus(output(chip, 1) + output(chip, 2), script)


@each_chip
def test_one_damaged_read_switches_nothing(chip):
    async def script(run):
        await run.switch(False)
        read = run.chip.model.read
        for damaged in range(12):
            masks = [0] * damaged + [0x20]
            run.chip.model.read = lambda count, masks=masks: bytes(
                byte ^ mask for mask in [masks.pop(0) if masks else 0] for byte in read(count)
            )
            await run.switch(damaged % 2 == 0)

    assert len(Bench(output(chip, 1)).play(script).seen[5]) == 1


def test_an_mcp23017_whose_latch_did_not_hold_is_not_made_an_output():
    async def script(run):
        await asyncio.sleep(3)
        assert "did not keep a write" in run.problems()

    class Forgetful(Bench):
        def _watch(self, machine):
            super()._watch(machine)
            write = self.chip.model.write
            self.chip.model.write = lambda data: write(data[:1] if data[0] == 0x14 else data)

    assert Forgetful(output("mcp23017", 1)).play(script).levels(1) == [None]


def test_an_input_that_is_another_programs_output_is_a_problem():
    async def script(run):
        await asyncio.sleep(40)
        assert '"door" is on pin 0, which the chip has as an output' in run.problems()

    run = Bench(source("mcp23017"), ["00fe"]).play(script)
    assert (run.shed(), run.seen) == ([], {})


@pytest.mark.parametrize(("keys", "left"), [("", ["02ffff"]), ("sim.banked = true", ["11ff"])])
def test_inputs_that_another_program_inverted_are_read_as_they_are(keys, left):
    run = Bench(source("mcp23017", f"pins.door = 'b1'\nsim.values.door = true\n{keys}"), left).run_for(2)
    assert run.shed()[0] == {"door": True}


@each_chip
def test_a_window_keeps_each_change_and_ends_on_the_last(chip):
    async def script(run):
        await asyncio.sleep(0.5)
        for is_open in (True, False, True):
            run.script["door"] = is_open
            await asyncio.sleep(1)

    window = '[node.minute]\ntype = "window"\nfrom = ["shed"]\nevery = "1m"\n'
    run = Bench(source(chip) + "sim.values.door = false\n" + window).play(script)
    assert [values["door"] for values in run.shed() if "changed" in values] == [True, False, True]
    assert run.shed()[-1] == {"door": True}


@pytest.mark.parametrize("case", [*vectors("mcp23017"), *vectors("pcf8574")])
def test_a_model_answers_as_the_real_chip_did(case):
    given = case["input"]
    chip, model = "mcp23017" if "request" in given else "pcf8574", given.get("model", "").lower()
    wires = {"mcp23008": "pin_5 = true", "pcf8575": "pin_0 = false"}.get(model, "pin_0 = false")  # As its note says.

    async def script(run):
        if "request" in given:
            run.chip.model.write(bytes.fromhex(given["request"]))
        assert run.chip.model.read(len(given["hex"]) // 2).hex() == given["hex"]

    keys = f"sim.values.{wires}\n" + f'model = "{model}"' * bool(model)
    Bench(source(chip, keys), given.get("writes", ())).play(script)


@pytest.mark.parametrize("case", vectors("mcp23017")[:1])
def test_sixteen_outputs_leave_the_registers_as_a_real_host_did(case):
    async def script(run):
        await asyncio.sleep(1)
        for data in [*map(bytes.fromhex, case["input"]["writes"])]:
            run.chip.model.write(data[:1])
            assert run.chip.model.read(2) == data[1:]

    high = case["expect"]["high_pins"]
    Bench("".join(output("mcp23017", pin, 'active = "low"' * (pin in high)) for pin in range(16))).play(script)


@pytest.mark.parametrize(
    ("chip", "model", "name", "pin"), [("pcf8574", "pcf8575", "p10", 8), ("mcp23017", "mcp23008", "GP7", 7)]
)
def test_the_other_models_switch_the_pin_of_that_name(chip, model, name, pin):
    graph = output(chip, 0, f'model = "{model}"\nactive = "low"').replace("pin = 0", f'pin = "{name}"')
    run = Bench(graph).play(lambda run: run.switch(True))
    assert [each for each, levels in run.seen.items() if False in levels] == [pin]


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (source("mcp23017") + output("mcp23017", 0), 'pin 0 is an input of source "shed"'),
        (source("pcf8574") + output("pcf8574", 0), 'pin 0 is an input of source "shed"'),
        (source("mcp23017", "pins.door = 'GPA7'"), "can corrupt the I2C bus"),
        (source("mcp23017", "pins.door = 15"), "can corrupt the I2C bus"),
        (source("mcp23017", "pins = { a = 8, b = 'B0' }"), '"a" and "b" are both pin 8'),
        (source("mcp23017", "pins.changed = 1"), "a name of its own"),
        (source("pcf8574", "pins.door = { pin = 1, pull = 'none' }"), "cannot be turned off"),
        (source("pcf8574") + source("pcf8574").replace("shed", "barn"), "inputs in one source"),
        (source("pcf8574") + output("mcp23017", 1), "two chips cannot share one"),
        (source("pcf8574") + output("pcf8574", 1, 'model = "pcf8575"'), "for the same chip"),
        (source("pcf8574", "") + output("pcf8574", 2, 'active = "high"'), 'load of output "relay2", which is active'),
        (output("pcf8574", 1, "inputs = ['P2']") + output("pcf8574", 2), 'pin 2 is an input of output "relay1"'),
        (output("pcf8574", 8), "from 0 to 7"),
        (output("mcp23017", 1, "address = 0x38"), "Use 0x20 to 0x27"),
    ],
)
def test_check_refuses(graph, cause):
    with pytest.raises(InvalidGraph, match=cause):
        parse_graph(AIR + graph)
