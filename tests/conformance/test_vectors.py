"""Bytes that we did not write, and the values that others found in them, through the real driver in a gateway."""

import asyncio
import csv
import json

import pytest

from conformance.registers import Registers
from conformance.rig import play
from conformance.seals import SEALS
from conformance.streams import Decoder, in_pieces
from conformance.table import DRIVERS, PORT, each_driver
from support.pins import Wire
from support.shared import ABSENT, DEVICES, vector_file
from tickgate.devices.buses.registry import Buses
from tickgate.devices.buses.serial.identity import SerialHardware
from tickgate.devices.machine import Machine
from tickgate.kit.models import UsbModel

pytestmark = pytest.mark.skipif(not DEVICES.is_dir(), reason=ABSENT)

REAL, DOCUMENTED = {"device", "masked"}, {"document", "rebuilt"}
BYTES = {"hex", "text", "registers", "request", "edges", "initial_level", "end_us", "frequency_hz"}
BYTES |= {"descriptor", "feature_reports", "files", "exchange"}
QUIET_S = 40  # No reading for so long is no reading.
CONVERSIONS = {("kWh", "Wh"): 1000, ("kW", "W"): 1000, ("0.01 kWh", "Wh"): 10, ("0.1 %", "%"): 0.1, ("min", "s"): 60}
CONVERSIONS |= {("mV", "V"): 0.001, ("mA", "A"): 0.001, ("mAh", "Ah"): 0.001}
CONVERSIONS |= {("oz", "g"): 28.349523125, ("lb", "g"): 453.59237}
SPELLINGS = {"degC": "°C", "%RH": "%", "deg": "°", "deg/s": "°/s", "ug/m3": "µg/m³", "m3": "m³"}
SPELLINGS |= {"W/m2": "W/m²", "uS/cm": "µS/cm"}
SPELLINGS |= {"ohm": "Ω", "1/cm3": "1/cm³", "um": "µm"}
SPELLINGS |= {"m3/h": "m³/h"}


def cases_of(facts):
    if not facts.vectors or not DEVICES.is_dir():
        return []
    cases = json.loads(vector_file(facts.vectors).read_text())["cases"]
    return [(facts.but(**facts.cases.get(case["name"], {})), case) for case in cases]


def checked_cases(facts):
    return [(its_facts, case) for its_facts, case in cases_of(facts) if not its_facts.skip]


class Answers:
    """A wire that puts a case's bytes in the place of the simulator's. All else is the simulator's to answer."""

    def __init__(self, facts, given, rig):
        self.facts, self.rig, self.times_used = facts, rig, 0
        self.registers = {int(at, 16): bytes.fromhex(data) for at, data in given.get("registers", {}).items()}
        self.registers = {at | facts.command_bits: data for at, data in self.registers.items()}
        request = given.get("request", facts.request)
        self.request = bytes.fromhex(facts.sent_as.get(request, request))
        self.data = bytes.fromhex(given.get("hex", "")) + given.get("text", "").encode()
        self.others = {bytes.fromhex(request): given[key].encode() for key, request in facts.asks_for.items()}
        self.exchange = {step["request"].encode(): step["text"].encode() for step in given.get("exchange", ())}
        self.results = [(bytes.fromhex(it["after"]), it["at"], given[key]) for key, it in facts.results.items()]
        self.reports = {
            bytes.fromhex(f"03{each[:2]}"): bytes.fromhex(each) for each in given.get("feature_reports", [])
        }

    def __call__(self, request, reply):
        if self.reports:
            self.times_used += 1
            return self.reports[request]
        if self.facts.streams:
            return b"" if request is None else reply
        if self.registers and self.facts.source.address.bus_name == "spi":  # The answer starts a byte late.
            return reply[:1] + self._from_registers(request[0], reply[1:])
        if self.registers:
            return self._from_registers(request[0], reply)
        if request in self.exchange:
            self.times_used += 1
            return self.exchange[request]
        if request in self.others:
            return self._padded(self.others[request])
        if request is not None and request.rstrip(b"\0") == self.request.rstrip(b"\0"):
            self.times_used += 1
            return self._padded(self.data)
        return self._spliced(request, reply) if self.facts.checksum == "modbus" else reply

    def _padded(self, data):
        model = self.rig.device.model
        return data + bytes(-len(data) % model.report_bytes) if isinstance(model, UsbModel) else data

    def _from_registers(self, pointer, reply):
        written = {request[0] for request in self.rig.requests if len(request) > 1}
        kept = {at: data for at, data in self.registers.items() if at not in written}
        command = next((request for request in reversed(self.rig.requests) if len(request) > 1), b"")
        kept |= {at: bytes.fromhex(data) for after, at, data in self.results if command.startswith(after)}
        if self.facts.word_registers:
            memory = dict(enumerate(kept.get(pointer, b""), pointer))
        else:
            memory = {at: byte for start, data in kept.items() for at, byte in enumerate(data, start)}
        self.times_used += any(at in memory for at in range(pointer, pointer + len(reply)))
        return bytes(memory.get(at, byte) for at, byte in enumerate(reply, pointer))

    def _spliced(self, request, reply):
        """The driver asks for more registers at once than the case did: the case's go among the simulator's."""
        at, words = 3 + 2 * (int.from_bytes(self.request[2:4]) - int.from_bytes(request[2:4])), self.data[3:-2]
        if request[:2] != self.request[:2] or not 3 <= at <= len(reply) - 2 - len(words):
            return reply
        self.times_used += 1
        return SEALS["modbus"](reply[:at] + words + reply[at + len(words) :])


def read_case(facts, given):
    """The values that the case's bytes give, and how many bad frames."""

    async def send_edges(rig):
        wire = Wire(rig.machine, "device", is_high=bool(given.get("initial_level", 1)))
        await rig.reading()
        if "edges" in given:
            await wire.play([(time_us / 1e6, bool(level)) for time_us, level in given["edges"]])
        else:
            await wire.pulse(round(12 * given["frequency_hz"]), given["frequency_hz"])
        if "end_us" in given:
            await rig.reading()

    async def show_files(rig):
        model = rig.device.model
        model.files = lambda: {f"{model.folder}/{name}": text for name, text in given["files"].items()}
        await rig.reading(patience_s=QUIET_S)

    async def script(rig):
        rig.wire = answers = Registers(given) if facts.by_register else Answers(facts, given, rig)
        if facts.streams:
            await asyncio.sleep(2)
            rig.counts.bad_frames = 0  # The simulator's own start may be mid-frame.
            unsaid = [answers.data]
            rig.wire = lambda request, reply: (unsaid.pop() if unsaid else b"") if request is None else reply
            await rig.reading(patience_s=12)
            assert not unsaid
        else:
            await rig.reading(patience_s=QUIET_S)
            assert answers.times_used, f"the driver never asked for these bytes: {rig.failures[:1]}"

    rig = play(facts, send_edges if facts.watches_pin else show_files if "files" in given else script)
    return {name: value for values in rig.readings for name, value in values.items()}, rig.counts.bad_frames


def with_inputs(facts, given):
    """A case's settings, as the driver's options."""
    options = {}
    given = {} if facts.by_register else given
    for key in given.keys() - BYTES - facts.asks_for.keys() - facts.results.keys() - facts.excused.keys():
        rule = facts.inputs[key]
        options |= {rule: given[key]} if isinstance(rule, str) else rule[str(given[key])]
    return facts.but(options=options, sim={key: given[key] for key in given.keys() & {"descriptor"}})


def with_lists_numbered(facts, case):
    """A list with no rule of its own stands for NAME_1, NAME_2 and so on, and for no field after those."""
    case = case | {part: dict(case[part]) for part in ("expect", "units", "tolerance")}
    for key, values in list(case["expect"].items()):
        if isinstance(values, list) and key not in {*facts.keys, *facts.excused}:
            for number, value in enumerate([*case["expect"].pop(key), None], 1):
                case["expect"][f"{key}_{number}"] = value
                for part in ("units", "tolerance"):
                    case[part] |= {f"{key}_{number}": case[part][key]} if key in case[part] else {}
    return case


def expectation(facts, case, key):
    """The field that an `expect` key stands for, and its value in the field's own unit."""
    rule, value = facts.keys.get(key, key), case["expect"][key]
    name = rule if isinstance(rule, str) else rule["field"]
    rule = {} if isinstance(rule, str) else rule
    value = value[-1] if rule.get("last") else value
    if "joined_by" in rule:
        return name, rule["joined_by"].join(map(str, value)) or rule["if_empty"]
    if "values" in rule:
        return name, rule["values"][str(value)]
    if value is None or isinstance(value, str | bool):
        return name, value
    ours = facts.source.fields[name].unit
    theirs = case["units"].get(key, ours)
    scale = 1 if SPELLINGS.get(theirs, theirs) == ours else CONVERSIONS[theirs, ours]
    # Drivers round to what the device can resolve.
    tolerance = max(case["tolerance"].get(key, 0) * scale, facts.rounds_to.get(name, 0) / 2, 1e-9)
    return name, pytest.approx(value * scale * rule.get("times", 1), abs=tolerance)


@pytest.mark.parametrize(
    ("facts", "case"),
    [pytest.param(*pair, id=f"{facts.name}-{pair[1]['name']}") for facts in DRIVERS for pair in checked_cases(facts)],
)
def test_a_vector_gives_its_values(facts, case):
    case = with_lists_numbered(facts, case)
    facts, expect = with_inputs(facts, case["input"]), case["expect"]
    values, bad_frames = read_case(facts, case["input"])
    assert bool(bad_frames) == (expect.get("valid") is False)
    keys = expect.keys() - facts.excused.keys() - {"valid", "data_ready"}
    expected = dict(expectation(facts, case, key) for key in keys)
    assert {name: values.get(name) for name in expected} == expected
    assert bool(values) == expect.get("data_ready", any(value is not None for value in expected.values()))


@each_driver(lambda facts: facts.vectors)
def test_every_excuse_and_rule_is_needed_and_has_a_reason(facts):
    cases = [case for _, case in cases_of(facts)]
    assert facts.cases.keys() <= {case["name"] for case in cases}
    assert {*facts.excused, *facts.keys, *facts.inputs} <= {key for c in cases for key in (*c["expect"], *c["input"])}
    assert all(reason for its_facts, _ in cases_of(facts) for reason in its_facts.excused.values())
    assert checked_cases(facts)


def test_every_file_of_vectors_and_every_capture_belongs_to_a_driver():
    assert set(DEVICES.glob("vectors/*.json")) <= {vector_file(facts.vectors) for facts in DRIVERS}
    captures = {path.name for path in DEVICES.glob("captures/*.*") if path.suffix not in (".csv", ".md")}
    assert captures == {name for facts in DRIVERS for name in facts.captures}


@each_driver(lambda facts: facts.on_this_machine)
def test_the_real_kernels_files_give_values_in_range(facts):
    async def read():
        link = Buses(Machine()).polled_link(facts.source.driver, facts.source.address)
        try:
            return await link.read()
        finally:
            await link.close()

    values = asyncio.run(read())
    for name in facts.on_this_machine:
        assert facts.source.fields[name].min <= values[name] <= facts.source.fields[name].max


@each_driver()
def test_a_driver_claims_just_the_evidence_that_its_vectors_give(facts):
    kinds = {case["bytes"] for _, case in checked_cases(facts)}
    earned = "real bytes" if kinds & REAL else "a document's example" if kinds & DOCUMENTED else "the simulator alone"
    assert facts.source.driver.checked_against == earned


@pytest.mark.parametrize(
    ("facts", "name"), [pytest.param(facts, name, id=name) for facts in DRIVERS for name in facts.captures]
)
def test_a_capture_gives_its_readings_whole_byte_by_byte_and_through_a_port(facts, name):
    known, path = facts.captures[name], DEVICES / "captures" / name
    facts, data = facts.but(options=known.get("options", {})), path.read_bytes()
    readings = Decoder(facts).feed(data)
    assert len(readings) == known["readings"]
    assert Decoder(facts).feed(*in_pieces(data, 1)) == readings

    async def script(rig):
        rig.wire = lambda request, reply: b""
        await asyncio.sleep(2)
        for piece in in_pieces(data, 500):
            rig.machine.hardware(SerialHardware).send(PORT, piece)
            await asyncio.sleep(0.01)

    given = [{name: value for name, value in values.items() if value is not None} for values in readings]
    assert play(facts, script).readings == given

    table = path.with_suffix(".expected.csv")
    remaining = iter(readings)
    for row in csv.DictReader(table.read_text().splitlines() if table.exists() else []):
        wanted = {key: text if key == "time" else pytest.approx(float(text), abs=1e-8) for key, text in row.items()}
        assert any({key: values.get(key) for key in wanted} == wanted for values in remaining), row
