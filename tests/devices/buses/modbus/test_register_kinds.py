"""Strings, flags, sign and magnitude, and scale factors: in a graph's map and in a profile."""

import struct
from random import Random

import pytest

from support.gateway import VirtualRun
from support.modbus_units import Memory, Modelled, poll
from support.world import FakeWorld
from tickgate.config.graph import parse_graph
from tickgate.config.profiles import load_profile
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit import ModbusMap, Register
from tickgate.kit.modbus_frames import READ, rtu_frame
from tickgate.kit.modbus_model import ModbusModel


def graph(*lines):
    return "\n".join(['[source.m]\ndriver = "modbus"\nport = "/dev/ttyUSB0"', *lines])


def driver(*lines):
    return parse_graph(graph(*lines)).sources[0].driver


@pytest.mark.parametrize(
    ("keys", "data", "value"),
    [
        ('type = "string", length = 3', b" ab \0x", "ab"),
        ('type = "string", length = 3, order = "cdab"', b"abcdef", "abcdef"),
        ('type = "string", length = 3, order = "badc"', b"badc\0e", "abcde"),
        ('type = "string", length = 2', "°C".encode() + b"\xff", "°C"),
        ('type = "string", length = 1', b"\xffa", "\ufffda"),
        ('type = "string", length = 1', b"\xff\xff", None),
        ('type = "string", length = 1', b"\0a", None),
        ('flags = { 0 = "a", 15 = "z" }', b"\x80\x05", "a,bit_2,z"),
        ('flags = { 9 = "a" }, bits = [8, 11]', b"\xf2\xff", "a"),
        ('flags = { 16 = "a" }, type = "uint32", order = "cdab"', b"\0\0\0\1", "a"),
        ('flags = { 0 = "a" }', b"\0\0", "none"),
        ('flags = { 0 = "a" }, no_value = -1', b"\xff\xff", None),
        ('type = "int16", sign_magnitude = true, scale = 0.1', b"\x80\x19", -2.5),
        ('type = "int16", sign_magnitude = true, bits = [0, 7]', b"\xff\x80", 0),
        ("scale_address = 1, offset = 1", b"\0\x07\xff\xff", 1.7),
        ('scale_address = 1, order = "badc"', b"\x07\0\x02\0", 700),
        ("scale_address = 1", b"\0\x07\x80\0", None),
        ("scale_address = 1", b"\0\x07\0\x0b", None),
        ("scale_address = 1, no_value = -1", b"\xff\xff\0\0", None),
    ],
)
def test_bytes_give_their_value(keys, data, value):
    assert poll(driver(f"registers.x = {{ address = 0, {keys} }}"), Memory(data)) == {"x": value}


def test_too_many_flags_for_one_text_are_cut_short():
    assert len(Register("uint64", address=0, flags={"0": "a"}).decode(b"\xff" * 8)) == 256


def test_a_value_never_leaves_its_scale_factor_however_requests_are_planned_or_split():
    class Restless(Memory):
        """Its scale factors, from address 100, differ at each request."""

        async def read(self, function, address, count):
            exponent = -(len(self.requests) % 3)
            self.data = struct.pack(">100h4h", *(at * 10**-exponent for at in range(100)), *[exponent] * 4)
            return await super().read(function, address, count)

    random = Random(0)
    for _ in range(60):
        places = random.sample(range(60, 100), 6)
        registers = {f"v{at}": Register(address=at, scale_address=random.randrange(100, 104)) for at in places}
        registers["absent"] = Register(address=random.choice([104, 105]), scale_address=100)
        unit = ModbusMap(registers=registers, max_gap=random.choice([0, 8]), max_count=random.randint(44, 64))
        assert poll(unit, device := Restless(b"")) == {f"v{at}": at for at in places} | {"absent": None}
        assert max(count for _, _, count in device.requests) <= unit.max_count


def test_the_simulated_unit_moves_a_shared_scale_factor_so_that_every_value_fits():
    unit = driver(
        "registers.a = { address = 1, scale_address = 0 }", "registers.b = { address = 2, scale_address = 0 }"
    )
    for script in ({"a": 1.234, "b": 20}, {"a": 2_500_000, "b": 300}):
        model = ModbusModel(FakeWorld(script, options={"unit_id": 1, "registers": unit.registers}))
        assert poll(unit, Modelled(model)) == script


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ('address = 0, type = "string"', "x.length: .* goes with `length`"),
        ("address = 0, length = 2", "x.length: .* goes with `length`"),
        ('address = 0, type = "string", length = 2, bits = 1', "x.bits: is not for a string"),
        ('address = 0, type = "string", length = 2, kind = "gauge"', "its kind is state"),
        ('address = 0, type = "string", length = 65', "alone takes 65 registers"),
        ('register = 10001, type = "string", length = 1', "one bit"),
        ('address = 0, flags = { 16 = "a" }', "x.flags: the keys are bits, from 0 to 15"),
        ('address = 0, flags = { 0 = "a" }, type = "float32"', "unsigned type"),
        ('address = 0, flags = { 0 = "a" }, function = 1', "one bit"),
        ("address = 0, sign_magnitude = true", "needs a signed type"),
        ("address = 0, scale_register = 40002", "`scale_register` goes with `register`"),
        ("register = 40001, scale_register = 30002", "same table"),
        ('address = 0, scale_address = 1, type = "int32"', "own register"),
        ("address = 0, scale_address = 64", "max_count: .* with its scale factor takes 65"),
        ("address = 0, scale_address = 125", "too far away"),
        ("address = 0, scale_address = 1, function = 2", "only a number"),
    ],
)
def test_a_mistake_is_explained(keys, complaint):
    with pytest.raises(InvalidGraph, match=complaint):
        driver(f"registers.x = {{ {keys} }}")


def sample(function, address, count, data, values):
    request, reply = (
        rtu_frame(1, READ.pack(function, address, count)),
        rtu_frame(1, bytes([function, len(data)]) + data),
    )
    return f'[[sample]]\nrequest = "{request.hex()}"\nbytes = "{reply.hex()}"\nvalues = {{ {values} }}\n'


PROFILE = f"""[modbus]
[fields]
name = {{ register = 40001, type = "string", length = 2 }}
power = {{ register = 40003, scale_register = 40005 }}
faults = {{ register = 40004, flags = {{ 1 = "dry", 2 = "hot" }} }}
pump = {{ register = 3, function = 1 }}
door = {{ register = 10002 }}
{sample(3, 0, 5, b"P7" + bytes.fromhex("0000 04d2 0002 fffe"), 'name = "P7", power = 12.34, faults = "dry"')}
{sample(1, 0, 8, bytes([4]), "pump = true")}
{sample(2, 0, 8, bytes([4]), "door = false")}"""


def test_a_profile_has_them_all_with_coils_and_inputs_and_they_can_be_simulated(tmp_path):
    (path := tmp_path / "pump.toml").write_text(PROFILE)
    values = 'sim.values = { name = "Well", power = 70000, faults = "hot, dry", door = true }'
    run = VirtualRun(graph(values).replace('"modbus"', f'"{path}"')).run_for(5)
    assert run.records[0]["values"] == {
        "name": "Well",
        "power": 70000,
        "faults": "dry,hot",
        "pump": False,
        "door": True,
    }


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [("12.34", "12.3", "give 12.34, not 12.3"), ("40005", "40070", "power.scale_register: .* 68 registers")],
)
def test_a_profiles_mistake_is_explained(tmp_path, old, new, complaint):
    (path := tmp_path / "pump.toml").write_text(PROFILE.replace(old, new))
    with pytest.raises(InvalidGraph, match=complaint):
        load_profile(path)
