from dataclasses import dataclass

import pytest

from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.config.toml.tables import keys_of
from tickgate.kit import ModbusMap, Register
from tickgate.kit.modbus import fixed


def source(*lines, name="m", where='port = "/dev/ttyUSB0"', register="register = 30001"):
    return "\n".join([f'[source.{name}]\ndriver = "modbus"', where, f"registers.v = {{ {register} }}", *lines, ""])


@pytest.mark.parametrize(
    ("register", "span"),
    [
        ("register = 30001", (4, 0, 1)),
        ('register = 40108, type = "float64"', (3, 107, 4)),
        ("register = 465536", (3, 65535, 1)),
        ("register = 10003", (2, 2, 1)),
        ("register = 17, function = 1", (1, 16, 1)),
        ("address = 0x100", (3, 256, 1)),
    ],
)
def test_a_manuals_number_becomes_a_function_and_an_address(register, span):
    (request,) = parse_graph(source(register=register)).sources[0].driver.requests
    assert request.span == span


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (source(register="register = 17"), "which table"),
        (source(register="register = 40000"), "numbers run from"),
        (source(register="register = 30001, function = 3"), "read by function 4"),
        (source(register="register = 30001, address = 0"), "either `register`"),
        (source(register='address = 65535, type = "int32"'), "past the last address"),
        (source("function = 1", register='address = 0, type = "float32"'), "one bit"),
        (source(where=""), "or `host`"),
        (source(where='host = "meter.invalid:502"'), "`port` takes the port"),
        (source("baud = 9600", where='host = "meter.invalid"'), "is for a serial port"),
        (source("port = 70000", where='host = "meter.invalid"'), "1 to 65535"),
        (source("unit_id = 0"), "broadcast"),
        (source("timeout = false"), "holds the line"),
        (source() + source(name="copy"), "its own `unit_id`"),
        (source() + source("unit_id = 2", "baud = 2400", name="slow"), "same port with baud 9600"),
    ],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(InvalidGraph, match=complaint):
        parse_graph(text)


def test_two_products_cannot_have_one_unit_id():
    text = "".join(f'[source.{name}]\ndriver = "{name}"\nport = "/dev/ttyUSB0"\n' for name in ("sdm630", "pzem004t"))
    with pytest.raises(InvalidGraph, match="its own `unit_id`"):
        parse_graph(text)
    assert len(parse_graph(text + "unit_id = 2\n" + source()).sources) == 3


def test_one_unit_may_be_read_at_two_rates():
    assert parse_graph(source() + source('every = "1m"', name="slow")).warnings == []


@pytest.mark.parametrize(("baud", "warnings"), [(2400, 1), (9600, 0)])
def test_check_warns_when_the_baud_rate_cannot_carry_the_plan(baud, warnings):
    text = "".join(source(f"unit_id = {n}", f"baud = {baud}", 'every = "500ms"', name=f"u{n}") for n in range(1, 9))
    assert sum(f"what {baud} baud carries" in warning for warning in parse_graph(text).warnings) == warnings


def test_a_subclass_can_fix_its_map():
    @dataclass
    class Meter(ModbusMap):
        registers: dict[str, Register] = fixed({"voltage": Register(register=30001, unit="V")})

    assert "registers" not in keys_of(Meter)
    assert Meter(unit_id=2).fields["voltage"].unit == "V"
