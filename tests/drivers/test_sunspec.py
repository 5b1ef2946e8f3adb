import asyncio
import struct
from contextlib import suppress
from datetime import UTC, datetime
from random import Random
from unittest.mock import patch

import pytest
from sunspec2.device import Model, get_model_def

from conformance.registers import words_of
from support.gateway import VirtualRun
from support.modbus_server import serving, unit
from support.modbus_units import Memory, Modelled, poll, read, source_table
from support.shared import capture, vectors
from support.world import FakeWorld
from tickgate.config.graph import parse_graph
from tickgate.core import Message, MessageType
from tickgate.kit import DeviceError, NoReply
from tickgate.kit.drivers import listen_for_skips
from tickgate.service.control.fault_log import FaultLog
from tickgate.service.control.status import status_of
from tickgate_drivers.sunspec.driver import SunSpec
from tickgate_drivers.sunspec.sim import SunspecModel

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
AC = "current=A power=W frequency=Hz apparent_power=VA power_factor=PF "
PHASES = "current_l1=AphA current_l2=AphB current_l3=AphC voltage_l1=PhVphA voltage_l2=PhVphB voltage_l3=PhVphC "
HEAT = "cabinet_temperature=TmpCab heat_sink_temperature=TmpSnk "
DER_PHASES = " ".join(f"power_l{n}=WL{n} current_l{n}=AL{n} voltage_l{n}=VL{n}" for n in (1, 2, 3))
THEIR_NAMES = {
    (101, 102, 103, 111, 112, 113): f"{AC}{PHASES}{HEAT}reactive_power=VAr energy=WH dc_current=DCA dc_voltage=DCV "
    "dc_power=DCW state=St",
    (201, 202, 203, 204, 211, 212, 213, 214): f"{AC}{PHASES}voltage=PhV reactive_power=VAR power_l1=WphA power_l2=WphB "
    "power_l3=WphC energy_export=TotWhExp energy_import=TotWhImp",
    (701,): f"{AC}{HEAT}{DER_PHASES} reactive_power=Var energy=TotWhInj state=InvSt",
    (124,): "state_of_charge=ChaState battery_voltage=InBatV battery_state=ChaSt",
    (713,): "state_of_charge=SoC state_of_health=SoH",
    (714,): "dc_current=DCA dc_power=DCW",
    (802,): "state_of_charge=SoC state_of_health=SoH battery_state=ChaSt battery_voltage=V battery_current=A "
    "battery_power=W",
}


def model(number, length, **words):
    """All of it is FFFF, but for `words`, as in _12=5."""
    body = [words.get(f"_{at}", -1) & 0xFFFF for at in range(length)]
    return struct.pack(f">HH{length}H", number, length, *body)


def common(maker="Acme"):
    return struct.pack(">HH132s", 1, 66, maker.encode())


def inverter(watts, watt_hours=0, **words):
    return model(103, 50, _12=watts, _13=0, _22=0, _23=watt_hours, _24=0, **words)


def meter(watts, number=203):
    return model(number, 105, _16=watts, _20=0)


def chain(*models, end=b"\xff\xff\0\0", base=40000):
    return Memory(b"SunS" + b"".join(models) + end, base)


def simulated(script=None, start=NOON, **keys):
    return Modelled(SunspecModel(FakeWorld(script, options={"unit_id": 1}, start=start), **keys))


def random_points(random, points):
    def data(point):
        if point["type"] == "sunssf":
            return struct.pack(">h", random.randint(-3, 2))
        if point["type"] == "float32":
            return struct.pack(">f", random.uniform(-999, 999))
        if point["name"] in ("NPrt", "N") or point["type"] == "string":
            return bytes(2 * point["size"])
        return random.randbytes(min(4, 2 * point["size"])).rjust(2 * point["size"], b"\0")

    return b"".join(map(data, points))


def with_header(number, body):
    return struct.pack(">HH", number, len(body) // 2) + body


@pytest.mark.parametrize(("number", "names"), [(n, names) for numbers, names in THEIR_NAMES.items() for n in numbers])
def test_each_model_reads_as_pysunspec2_reads_it(number, names):
    random, definition = Random(number), get_model_def(number)
    for _ in range(3):
        data = with_header(number, random_points(random, definition["group"]["points"][2:]))
        points = Model(model_def=definition, model_len=len(data) // 2 - 2, data=data).points
        points = {name.replace("PhVph", "Vph").replace("PhV", "V").lower(): point for name, point in points.items()}
        pairs = (pair.replace("PhVph", "Vph").replace("PhV", "V").lower().split("=") for pair in names.split())
        theirs = {ours: points[name].cvalue for ours, name in pairs}
        if abs(theirs.get("power_factor", 0)) > 1:
            theirs["power_factor"] = round(theirs["power_factor"] / 100, 6)
        if number == 701:
            theirs["state"] += 1
        ours = poll(SunSpec(), chain(data))
        assert {name: value for name, value in ours.items() if not isinstance(value, str)} == pytest.approx(
            theirs, 1e-4
        )
        if "events" in ours:
            assert ours["events"].startswith("ground_fault") == points["evt1"].value & 1


def test_sixteen_trackers_read_as_pysunspec2_reads_them_and_a_further_one_is_reported():
    random, group, skips = Random(0), get_model_def(160)["group"], []
    blocks = [random_points(random, group["groups"][0]["points"]) for _ in range(17)]
    data = with_header(160, random_points(random, group["points"][2:]) + b"".join(blocks))
    modules = Model(160, model_len=len(data) // 2 - 2, data=data).groups["module"]
    names = {"current": "DCA", "voltage": "DCV", "power": "DCW", "energy": "DCWH"}
    theirs = {f"mppt_{n + 1}_{ours}": modules[n].points[name].cvalue for n in range(16) for ours, name in names.items()}
    listen_for_skips(driver := SunSpec(trackers=16), lambda *skip: skips.append(skip[:2]))
    assert poll(driver, chain(data)) == pytest.approx(theirs | {"models": "160"})
    assert skips == [("tracker", "17")]


def test_far_trackers_are_left_out_if_a_scale_factor_changes_between_the_requests():
    class Restless(Memory):
        async def read(self, function, address, count):
            if address > 40100 and count > 2:
                self.data = self.data[:12] + b"\0\1" + self.data[14:]
            return await super().read(function, address, count)

    device, driver = Restless(chain(model(160, 148, _2=0, _19=500, _139=700)).data, 40000), SunSpec(trackers=7)
    assert poll(driver, device) == {"models": "160", "mppt_1_power": 500}
    assert poll(driver, device) == {"models": "160", "mppt_1_power": 5000, "mppt_7_power": 7000}


def test_a_value_beyond_the_usual_trackers_and_meters_is_reported_with_its_key():
    device, skips = chain(model(160, 168, _2=0, _139=700), model(203, 22, _16=1, _20=0) * 2), set()
    listen_for_skips(driver := SunSpec(), lambda *skip: skips.add(skip[1:]))
    assert poll(driver, device).keys() <= driver.fields.keys()
    assert skips >= {
        ("mppt_7_power", "To have it, raise `trackers`."),
        ("meter_2_power", "To have it, raise `meters`."),
    }


def sma(time):
    return (capture("").parents[0] / f"more/captures/sunspec_sma_sb36_{time}.bin").read_bytes()


@pytest.mark.parametrize("transport", ["tcp", "pty"])
def test_a_real_sma_is_read_from_pymodbus(transport):
    words = [word for (word,) in struct.iter_unpack(">H", sma("day"))]
    with serving(transport, [unit(126, holding={40000: words})]) as keys:
        values = read(source_table("roof", keys | {"driver": "sunspec", "unit_id": 126}))
    assert values == poll(SunSpec(), Memory(sma("day"), 40000))
    assert (values["power"], values["state_name"], values["power_factor"]) == (
        1080,
        "producing",
        -0.996,
    )
    assert not [name for name in values if name.startswith(("battery", "mppt_3"))]


def test_an_sma_that_is_first_met_at_night_has_all_its_fields_by_day():
    driver, device = SunSpec(), Memory(sma("night"), 40000)
    assert [name for name, value in poll(driver, device).items() if not isinstance(value, str)] == ["energy"]
    device.data = sma("day")  # Which was recorded two years before, so its energy is doubted at first.
    assert [poll(driver, device) for _ in range(3)][-1] == poll(SunSpec(), device) | {"firmware": "4.01.15.R"}


def test_an_sma_raises_no_problem_at_dusk():
    async def script(run):
        run.machine.devices["roof"].world.script["power"] = 900
        await asyncio.sleep(60)
        run.machine.devices["roof"].world.script["power"] = 0
        await asyncio.sleep(200)
        status = status_of(run.gateway, FaultLog(), 0)
        assert "power" in status["sources"]["roof"]["stale_fields"]
        assert (status["problems"], status["sources"]["roof"]["omitted_fields"]) == ([], 0)

    VirtualRun('[source.roof]\ndriver = "sunspec"\nhost = "roof.example"\nsim.maker = "sma"').play(script)


@pytest.mark.parametrize("case", [case for case in vectors("sunspec") if "meter_body" in (case.id or "meter_body")])
def test_a_real_meter_behind_an_inverter_has_fields_of_its_own(case):
    body = with_header(203, b"".join(words_of(case["input"]).values()).ljust(210, b"\0"))
    device = chain(common("SolarEdge"), inverter(1500), common("WattNode"), body)
    both, alone = poll(SunSpec(), device), poll(SunSpec(device=2), device)
    assert (both["manufacturer"], both["power"], alone["manufacturer"]) == ("SolarEdge", 1500, "WattNode")
    assert {name: both[f"meter_{name}"] for name in case["expect"]} == case["expect"]
    assert {name: alone[name] for name in case["expect"]} == case["expect"]


def test_meters_are_numbered_and_what_has_no_name_left_is_reported():
    floats = model(213, 124, _26=0x4120, _27=0)  # The first meter again.
    meters = [meter(10), floats, meter(20, 201), common(), meter(30), common(), meter(40)]
    device, skips = chain(common(), inverter(1), *meters, common(), inverter(2)), []
    listen_for_skips(driver := SunSpec(meters=3), lambda *skip: skips.append(skip[2][-13:]))
    powers = {name: value for name, value in poll(driver, device).items() if name.endswith("_power") or name == "power"}
    assert [powers[name] for name in ("power", "meter_power", "meter_2_power", "meter_3_power")] == [1, 10, 20, 30]
    assert skips == ["`device = 3`.", "`device = 4`."]
    assert poll(SunSpec(device=4), device)["power"] == 2


@pytest.mark.parametrize("maker", ["solaredge", "sma", "fronius"])
@pytest.mark.parametrize("trap", [{"base": 0}, {"base": 4096}, {"both_formats": True}, {"ends_with_zero": True}])
def test_each_shape_of_chain_is_read_while_its_scale_factors_change(maker, trap):
    script = {"power": 1200, "meter_power": -300, "state_of_charge": 55, "energy": 5000}
    driver, device = SunSpec(), simulated(script, maker=maker, meter=True, battery=True, restless_scales=True, **trap)
    for _ in range(3):
        assert poll(driver, device).items() >= (script | {"battery_state_name": "holding"}).items()


def test_a_chain_with_no_end_mark_and_a_short_model_are_read():
    values = poll(SunSpec(), chain(model(64001, 300), model(103, 15, _12=7, _13=0, _14=5000), end=b""))
    assert (values["power"], values["models"], "frequency" in values) == (7, "64001,103", False)


def test_a_unit_that_ignores_wrong_addresses_is_found_and_then_asked_only_at_its_own():
    class Silent(Memory):
        async def read(self, function, address, count):
            if address < self.base:
                raise NoReply
            return await super().read(function, address, count)

    driver, device = SunSpec(), Silent(chain(inverter(5)).data, 50000)
    for silences in (2, 1):
        for _ in range(silences):
            with pytest.raises(NoReply):
                poll(driver, device)
        device.base = 50000
        assert poll(driver, device)["power"] == 5
        device.base = 60000


def test_a_chain_that_changes_gives_no_wrong_value_and_is_walked_again():
    driver, device = SunSpec(), chain(common(), inverter(5))
    poll(driver, device)
    device.data = chain(model(1, 65), inverter(6)).data
    with pytest.raises(DeviceError, match="no longer at address"):
        poll(driver, device)
    assert poll(driver, device)["power"] == 6
    device.data, device.requests = chain(model(1, 65), inverter(6), meter(9)).data, []
    assert (poll(driver, device).get("meter_power"), len(device.requests)) == (None, 1)
    assert [poll(driver, device) for _ in range(100)][-1]["meter_power"] == 9


def test_energy_that_falls_at_night_is_left_out_and_a_new_count_is_believed():
    steps = [(900, 5000, 5000), (0, 0, None), *[(0, 40, None)] * 5, (900, 5001, 5001)]
    steps += [(900, 7, None), (0, 8, None), (900, 8, 8), (0, 8, 8)]
    driver = SunSpec()
    assert [poll(driver, chain(inverter(*step[:2]))).get("energy") for step in steps] == [step[2] for step in steps]


@pytest.mark.parametrize(
    ("maker", "raw", "factor"), [("SolarEdge ", 50, 0.005), ("SMA", 95, 0.95), ("X", -9987, -0.9987)]
)
def test_the_power_factor_is_a_fraction_whatever_the_maker_sends(maker, raw, factor):
    assert poll(SunSpec(), chain(common(maker), inverter(1, _20=raw, _21=-2)))["power_factor"] == factor


@pytest.mark.parametrize(
    ("device", "number", "complaint"),
    [
        (Memory(bytes(99), 40000), None, "no SunSpec mark.*126 on an SMA"),
        (chain(common(), model(302, 5)), None, r"none of its SunSpec models \(1,302\)"),
        (chain(common(), inverter(1)), 2, r"has 1 device\(s\)"),
        (chain(model(7, 0) * 101), None, "over 100 models"),
        (chain(model(203, 105, **{f"_{at}": 0x8000 for at in range(105)})), None, "has no values"),
    ],
)
def test_what_cannot_be_read_is_explained(device, number, complaint):
    with pytest.raises(DeviceError, match=complaint):
        poll(SunSpec(device=number), device)


def test_any_registers_give_declared_fields_or_a_device_error_in_a_bounded_number_of_reads():
    random, driver, readings = Random(17), SunSpec(), 0
    ids = [1, 160, 9, *(number for numbers in THEIR_NAMES for number in numbers)]
    for _ in range(300):
        sizes = (random.choice([0, 1, 24, 50, 66, 153, 400]) for _ in range(random.randrange(6)))
        words = [b"\0\0", b"\xff\xff", b"\x80\0", b"\x7f\x80", b"\0\1", random.randbytes(2)]
        models = [with_header(random.choice(ids), b"".join(random.choices(words, k=size))) for size in sizes]
        device = chain(*models, end=random.randbytes(random.randrange(9)), base=random.choice([0, 50000]))
        for _ in range(2):
            with suppress(DeviceError):
                assert poll(driver, device).keys() <= driver.fields.keys()
                readings += 1
        assert len(device.requests) < 80
        assert {function for function, _, _ in device.requests} == {3}
    assert readings > 200


def test_a_sink_holds_no_more_of_its_wide_records_than_the_estimate_counts():
    text = """
    source.roof = { driver = "sunspec", host = "127.0.0.1" }
    sink.out = { type = "mqtt", url = "mqtt://127.0.0.1", from = ["roof"] }
    """
    held = []

    async def script(run):
        sink = run.node("out")
        while not sink.newest:
            await asyncio.sleep(1)
        sink.backlog.hold()
        record, limit = sink.newest, 2 * sink.backlog.rules.early_records
        with patch.object(sink, "hold_inputs", lambda **_: held.append(sink.backlog.unstored_count())):
            for _ in range(limit):
                sink._handle_message("in", Message(MessageType.DATA, record))
        assert held[0] == limit < 2000

    VirtualRun(text).play(script)
    assert parse_graph(text).worst_case_bytes < 90e6
