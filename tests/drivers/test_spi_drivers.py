"""What is particular to the MCP3008, MAX31865 and MAX31855, against their models."""

import asyncio
import json
from random import Random

import pytest

from support.shared import ABSENT, DEVICES, vector_file
from support.world import FakeWorld
from tickgate.kit import BadFrame, DeviceError, NoReply, OptionError
from tickgate.kit.drivers import listen_for_skips
from tickgate.sim.hardware.device import options_of
from tickgate_drivers.max31855.driver import Max31855
from tickgate_drivers.max31855.sim import Max31855Model
from tickgate_drivers.max31865.driver import Max31865
from tickgate_drivers.max31865.sim import Max31865Model
from tickgate_drivers.mcp3008.driver import Mcp3008
from tickgate_drivers.mcp3008.sim import Mcp3008Model
from tickgate_drivers.mcp3008.vane import Vane

MODELS = {Mcp3008: Mcp3008Model, Max31865: Max31865Model, Max31855: Max31855Model}


class Wired:
    """A driver and its model. Any `replies` come first, in the place of the model's."""

    def __init__(self, driver, script=None, replies=(), **sim):
        self.driver, self.replies, self.skips = driver, list(replies), []
        self.world = FakeWorld(script, options=options_of(driver))
        self.model = MODELS[type(driver)](self.world, **sim)
        listen_for_skips(driver, lambda what, sample, advice: self.skips.append(sample))

    async def transfer(self, data):
        reply = self.model.transfer(data, self.driver.spi_mode, self.driver.default_speed_hz)
        return bytes.fromhex(self.replies.pop(0))[: len(data)] if self.replies else reply

    async def sleep(self, seconds):
        self.world.time_s += seconds

    def read(self):
        async def read():
            await self.driver.setup(self)
            return await self.driver.read(self)

        return asyncio.run(read())


@pytest.mark.parametrize("level", ["00", "ff"])
@pytest.mark.parametrize("driver", MODELS)
def test_a_missing_chip_is_no_number_whichever_way_the_line_floats(driver, level):
    with pytest.raises(NoReply, match="Check its power"):
        Wired(driver(), replies=[level * 9] * 20).read()


@pytest.mark.parametrize("undriven", ["high", "low", "noise"])
def test_an_adc_gives_its_count_whatever_the_undriven_bits_read_as(undriven):
    wired = Wired(Mcp3008(channel=[2, 5], vref=2.048), {"count_2": 512, "count_5": 1023}, undriven=undriven)
    assert wired.read() == {"count_2": 512, "voltage_2": 1.024, "count_5": 1023, "voltage_5": 2.046}


def test_a_true_0_volts_is_read_while_any_other_input_shows_that_the_chip_is_there():
    script = {"count": 0, "count_7": 1} | {f"count_{channel}": 0 for channel in range(1, 7)}
    assert Wired(Mcp3008(), script, undriven="low").read() == {"count": 0, "voltage": 0}


@pytest.mark.parametrize("wiring", [{}, {"pullup_ohms": 4700, "series_ohms": 2000}, {"offset": -100}])
def test_a_vane_gives_each_of_its_sixteen_points_beside_other_inputs(wiring):
    wired = Wired(Mcp3008(channel=0, vane=Vane(7, **wiring)), {"count": 9})
    for point in range(16):
        wired.world.script["direction"] = direction = (22.5 * point + wiring.get("offset", 0)) % 360
        assert wired.read().items() >= {"direction": direction, "count": 9}.items()


@pytest.mark.skipif(not DEVICES.is_dir(), reason=ABSENT)
def test_a_real_vanes_counts_give_its_directions_by_its_resistors_and_as_a_table():
    cases = json.loads(vector_file("pulse").read_text())["cases"]
    ((given, expect),) = [(case["input"], case["expect"]) for case in cases if case["name"].startswith("vane")]
    for vane in Vane(0, given["pullup_ohms"], given["series_ohms"]), Vane(0, counts=given["counts"]):
        read = [Wired(Mcp3008(vane=vane), {"count_0": count}).read() for count in given["counts"]]
        assert read == [{"direction": direction} for direction in expect["direction"]]


@pytest.mark.parametrize(
    ("series_ohms", "count"), [(0, 1023), (0, 1000), (0, 0), (0, 20), (0, 520), (10_000, 512), (2000, 0)]
)
def test_a_cut_or_shorted_vane_has_no_direction_nor_has_a_count_far_from_every_point(series_ohms, count):
    assert Wired(Mcp3008(vane=Vane(3, series_ohms=series_ohms)), {"count_3": count}).read() == {"direction": None}


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda: Mcp3008(channel=8), "channel"),
        (lambda: Mcp3008(channel=[0, -1]), "channel"),
        (lambda: Mcp3008(channel=[1, 1]), "channel"),
        (lambda: Mcp3008(channel=[]), "channel"),
        (lambda: Vane(0, counts=[1, 2, 3]), "counts"),
        (lambda: Vane(0, counts=[1, 2, 3, 4, 5, 6, 7, 7]), "counts"),
        (lambda: Vane(0, counts=[1, 2, 3, 4, 5, 6, 7, 1023]), "counts"),
        (lambda: Max31865(nominal_ohms=1000), "reference_ohms"),
    ],
)
def test_an_option_that_cannot_work_is_refused(make, key):
    with pytest.raises(OptionError) as refusal:
        make()
    assert refusal.value.key == key


@pytest.mark.parametrize(
    ("sim", "cause"),
    [
        *(({"fault": fault}, "cut or shorted") for fault in ("open", "shorted", "force_open", "sense_open")),
        ({"fault": "reference_open"}, "cut or shorted"),
        ({"fault": "over_voltage"}, "stray voltage"),
        ({"pads": 3}, "solder pads"),
    ],
)
def test_a_faulty_platinum_probe_gives_its_cause_and_is_read_once_mended(sim, cause):
    wired = Wired(Max31865(), {"temperature": 60}, **sim)
    with pytest.raises(DeviceError, match=cause):
        wired.read()
    wired.model.fault, wired.model.pads = "none", None
    assert wired.read()["temperature"] == pytest.approx(60, abs=0.02)


def test_a_pt100_on_a_pt1000s_board_names_the_keys():
    with pytest.raises(DeviceError, match=r"reads 11\.0 Ω.*`reference_ohms`"):
        Wired(Max31865(), {"resistance": 11}).read()


def test_what_another_program_left_is_undone_and_the_probe_does_not_warm_itself():
    wired = Wired(Max31865(), {"temperature": 20}, latched=0x80)
    for left in ("80 c0", "83 10 00 f0 00"):
        wired.model.transfer(bytes.fromhex(left), 1, 1_000_000)
    for _ in range(2):
        assert wired.read()["temperature"] == pytest.approx(20, abs=0.02)
        wired.world.time_s += 60


def test_any_temperature_comes_back_through_platinums_curve():
    random = Random(0)
    for celsius in (random.uniform(-200, 850) for _ in range(60)):
        assert Wired(Max31865(), {"temperature": celsius}).read()["temperature"] == pytest.approx(celsius, abs=0.024)


@pytest.mark.parametrize(
    ("fault", "cause"), [("open", "is open"), ("short_to_ground", "to ground"), ("short_to_supply", "to the supply")]
)
def test_a_faulty_thermocouple_is_left_out_with_its_cause_and_the_chips_own_temperature_stays(fault, cause):
    wired = Wired(Max31855(), {"internal_temperature": -3.5}, fault=fault)
    assert wired.read() == {"temperature": None, "internal_temperature": -3.5}
    assert [cause in sample for sample in wired.skips] == [True]


def test_a_lone_spike_with_no_fault_bit_never_shows():
    wired = Wired(Max31855(), {"temperature": 24}, spike_every=4)
    assert [wired.read()["temperature"] for _ in range(8)] == [24] * 8


@pytest.mark.parametrize(("shorts", "temperature"), [(2, 1100), (3, None)])
def test_a_hot_kilns_passing_short_costs_no_reading(shorts, temperature):
    assert Wired(Max31855(), {"temperature": 1100}, ["00011b62"] * shorts).read()["temperature"] == temperature


def test_a_max6675_is_named_but_a_chip_that_cools_to_exactly_0_degrees_is_read():
    with pytest.raises(BadFrame, match="MAX6675"):
        Wired(Max31855(), chip="max6675").read()
    wired = Wired(Max31855(), {"temperature": 5, "internal_temperature": 1})
    wired.read()
    wired.world.script["internal_temperature"] = 0
    assert wired.read() == {"temperature": 5, "internal_temperature": 0}


@pytest.mark.parametrize("reply", ["018e1b60", "018c1b68", "018d1b60", "018c1b61"])
def test_bits_that_a_max31855_cannot_send_are_a_bad_frame(reply):
    with pytest.raises(BadFrame, match="lower `speed_hz`"):
        Wired(Max31855(), replies=[reply]).read()
