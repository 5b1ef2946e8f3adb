"""Our framing and commands against a server, and an encoder of values, that are not ours."""

import json
import socket

import pytest
from click.testing import CliRunner
from pymodbus.client import ModbusTcpClient

from support.modbus_server import serving, unit
from support.modbus_units import read
from tickgate.cli.main import main
from tickgate.config.graph import parse_graph
from tickgate.kit import ModbusException, Unreachable

TRANSPORTS = ["pty", "echoing_pty", "tcp", "rtu_over_tcp"]
VALUES = {
    "uint16": 0xFE01,
    "int16": -1234,
    "uint32": 0xF1020304,
    "int32": -123456789,
    "uint64": 0x0001020304050607,
    "int64": -0x0001020304050607,
    "float32": -229.75,
    "float64": 12345.678901234,
}


def words(value, kind, order="abcd"):
    word_order = "little" if order in ("cdab", "dcba") else "big"
    plain = ModbusTcpClient.convert_to_registers(value, ModbusTcpClient.DATATYPE[kind.upper()], word_order)
    return [socket.ntohs(word) for word in plain] if order in ("badc", "dcba") else plain


def graph(keys, registers):
    pairs = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    return "\n".join(['[source.m]\ndriver = "modbus"', *pairs, "[source.m.registers]", *registers])


def command(name, keys, *arguments):
    return CliRunner().invoke(main, ["modbus", name, *(f"--{k}={v}" for k, v in keys.items()), *arguments])


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_every_type_and_order_is_read_by_every_function(transport):
    tables, registers, expected = {3: [], 4: [7]}, [], {}
    for function, table in tables.items():
        for kind, value in VALUES.items():
            for order in ("abcd", "cdab", "badc", "dcba"):
                name, number = f"{kind}_{order}_{function}", {3: 40001, 4: 30001}[function] + len(table)
                registers.append(f'{name} = {{ register = {number}, type = "{kind}", order = "{order}" }}')
                expected[name] = value
                table += words(value, kind, order)
    coils, inputs = [at % 3 == 0 for at in range(19)], [at % 5 == 1 for at in range(19)]
    for at in range(2, 19):
        registers += [f"coil{at} = {{ address = {at}, function = 1 }}", f"input{at} = {{ register = {10001 + at} }}"]
        expected |= {f"coil{at}": coils[at], f"input{at}": inputs[at]}
    with serving(transport, [unit(7, coils, inputs, {0: tables[3]}, {0: tables[4]})]) as keys:
        assert read(graph(keys | {"unit_id": 7}, registers)) == expected


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_refused_gap_is_read_around_and_a_refused_register_has_no_value(transport):
    registers = ["a = { address = 0 }", "b = { address = 4, scale = 0.1, offset = -1 }", "absent = { address = 5 }"]
    with serving(transport, [unit(1, holding={0: [11], 4: [225]})]) as keys:
        assert read(graph(keys, registers)) == {"a": 11, "b": 21.5, "absent": None}
        with pytest.raises(ModbusException, match="no such address"):
            read(graph(keys, registers[2:]))


@pytest.mark.parametrize("transport", ["pty", "tcp"])
def test_strings_flags_and_scale_factors_are_read(transport):
    block = [*words("Pump 7 ", "string"), 0, 0b1001, *words(-1234, "int16"), *words(70_000, "uint32"), 0xFFFE]
    registers = [
        'name = { register = 40001, type = "string", length = 5 }',
        'faults = { register = 40006, flags = { 0 = "hot", 1 = "dry" } }',
        'power = { register = 40007, type = "int16", scale_register = 40010 }',
        'energy = { address = 7, type = "uint32", scale = 1000, scale_address = 9 }',
    ]
    with serving(transport, [unit(1, holding={0: block})]) as keys:
        assert read(graph(keys, registers)) == {"name": "Pump 7", "faults": "hot,bit_3", "power": -12.34, "energy": 7e5}


def test_a_closed_tcp_port_is_named_with_the_fix():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match=r"connection refused\. Check `host`"):
            read(graph({"host": "127.0.0.1", "port": unlistening.getsockname()[1]}, ["a = { address = 0 }"]))


@pytest.mark.parametrize("transport", ["echoing_pty", "tcp"])
def test_scan_lists_units_that_answer_or_refuse(transport):
    with serving(transport, [unit(1, holding={0: [1, 2]}), unit(3)]) as keys:
        result = command("scan", keys, "--units=1-3", "--json", "--timeout=300ms")
    assert [found["unit_id"] for found in json.loads(result.stdout)] == [1, 3]


def test_scan_finds_the_baud_rate_only_when_asked_to():
    with serving("pty", [unit(1)], baud=19200) as keys:
        plain, searching = command("scan", keys, "--units=1"), command("scan", keys, "--units=1", "--try-all")
    assert plain.exit_code == 1
    assert "--try-all" in plain.stderr
    assert searching.stdout == f"unit 1 on {keys['port']}, 19200 baud, parity none\n"


@pytest.mark.parametrize(
    ("number", "shown", "function", "address", "kind", "order", "raw"),
    [
        ("30001", "230", 4, 0, "float32", "abcd", 229.8),
        ("30012", "229.8", 4, 12, "float32", "abcd", 229.8),
        ("30012", "229,8", 4, 12, "float32", "cdab", 229.8),
        ("40011", "229.8", 4, 10, "float32", "dcba", 229.8),
        ("30775", "123456", 3, 30775, "int32", "abcd", 123456),
        ("0x0100", "-4.5", 3, 256, "int16", "abcd", -45),
        ("400021", "1387.3", 3, 20, "int32", "cdab", 138730),
    ],
)
def test_probe_prints_a_graph_that_reads_the_displayed_value(number, shown, function, address, kind, order, raw):
    before = [0x1234] * min(address, 4)
    block = {address - len(before): [*before, *words(raw, kind, order), *[0x1234] * 4]}
    with serving("tcp", [unit(1, **{"holding" if function == 3 else "input_registers": block})]) as keys:
        result = command("probe", keys, f"--register={number}", f"--expect={shown}", "--name=Line voltage")
        assert read(result.stdout) == {"line_voltage": pytest.approx(float(shown.replace(",", ".")), rel=0.001)}
    found = parse_graph(result.stdout).sources[0].driver.registers["line_voltage"]
    assert (found.function, found.address, found.type, found.order) == (function, address, kind, order)


def test_probe_on_a_serial_line_gives_json_or_shows_what_is_there():
    with serving("pty", [unit(1, input_registers={0: words(230.0, "float32")})]) as keys:
        hit = json.loads(command("probe", keys, "--register=30001", "--expect=230", "--json").stdout)
        miss = command("probe", keys, "--register=30001", "--expect=50")
        assert read(hit["toml"]) == {"value": hit["matches"][0]["value"]} == {"value": 230}
    assert miss.exit_code == 1
    assert "function 4, address 0: 4366 0000" in miss.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("scan", "give --port"),
        ("scan --port=absent --units=9-300", "ids up to 255"),
        ("probe --port=absent --register=30001 --expect=0", "not 0"),
        ("probe --port=absent --register=30001 --expect=1,230", "thousands"),
        ("probe --port=absent --register=999999 --expect=1", "neither an address"),
    ],
)
def test_wrong_usage_is_explained(arguments, complaint):
    result = CliRunner().invoke(main, ["modbus", *arguments.split()])
    assert result.exit_code == 2
    assert complaint in result.stderr
