"""A seed's graph of outputs with random rules, and its schedule of readings, commands, faults and restarts."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.sim.drills.changes import GraphFile
from tickgate.sim.drills.drill import run_drill
from tickgate.sim.drills.faults import BadFault, parse_faults
from tickgate.sim.drills.schedules import random_schedule

NAMES = ("fan", "pump", "valve")
RS485, ARDUINO = {"port": "/dev/ttyUSB0"}, {"port": "/dev/ttyACM0"}
# Each gives the keys of a board's nth output, and of a source that may share the board or its wires.
BOARDS = [
    (lambda n: {"driver": "gpio", "pin": 20 + n}, {"driver": "gpio", "pin": 5}),
    (lambda n: {"driver": "mcp23017", "pin": n}, {"driver": "mcp23017", "pins": {"door": 9}, "every": "7s"}),
    (
        lambda n: {"driver": "pcf8574", "address": 0x21, "pin": n},
        {"driver": "pcf8574", "address": 0x21, "pins": {"door": 7}, "every": "7s"},
    ),
    (
        lambda n: {"driver": "pcf8574", "address": 0x22, "pin": n},
        {"driver": "pcf8574", "address": 0x22, "every": "7s"},
    ),
    (lambda n: {"driver": "dcttech", "relay": n + 1}, {"driver": "temper", "every": "20s"}),
    (lambda n: {"driver": "lcus", "port": "/dev/ttyUSB1", "relay": n + 1}, None),
    (lambda n: {"driver": "modbus", **RS485, "coil": n}, {"driver": "xy_md02", **RS485, "unit_id": 2, "every": "7s"}),
    (lambda n: {"driver": "modbus", **RS485, "coil": n, "timer": "waveshare"}, None),
    (
        lambda n: {"driver": "modbus", "host": "plc", "register": n, "scale": 0.1},
        {"driver": "modbus", "host": "plc", "registers": {"level": {"address": 9}}, "every": "7s"},
    ),
    (
        lambda n: (
            {"driver": "lines", **ARDUINO, "on_text": f"R{n} ON", "off_text": f"R{n} OFF"}
            | ({"request": f"R{n}?", "pattern": rf"r{n}:(?P<state>\w+)"} if n != 1 else {})
        ),
        {"driver": "lines", **ARDUINO, "sim": {"every": "4s"}},
    ),
]
RULES = [
    {},
    {"on_when": "air.temperature > 25"},
    {"on_when": "air.temperature > 28", "off_when": "air.temperature < 15"},
    {"on_when": "air.temperature < 25 and air.humidity < 70"},
    {"on_when": "sqrt(air.temperature) > 4"},  # It fails in a frost.
    {"on_when": "between('00:01', '00:03')"},
    {"on_when": "temperature > 22", "from": ["mean"]},
    {"on_when": "air.humidity > 0"},
    {"on_when": "warm"},
]
LIMITS = {
    "min_on": ["10s", "20s"],
    "min_off": ["10s", "45s"],
    "active": ["low", "high"],
    "stale_after": ["8s", "40s"],
    "override_for": ["20s", "90s"],
    "every": ["3s", "10m"],
}
HOLDING_OFF = {"max_on": ["25s", "70s"], "never_when": ["air.humidity > 80", "sqrt(air.temperature) > 6"]}


def random_graph(chance):
    tables = {
        "source.air": {"driver": "sht3x", "every": chance.choice(["3s", "6s"])},
        "node.mean": {"type": "window", "every": "10s", "from": ["air"]},
        "node.warm": {"type": "alarm", "field": "temperature", "above": 25, "from": ["air"]},
        "sink.cloud": {"type": "stdout", "spool": True},
    }
    boards, may_pair = chance.sample(BOARDS, 2), []
    for number, name in enumerate(NAMES[: chance.randint(1, 3)]):
        keys_of, source = chance.choice(boards)
        table = tables[f"output.{name}"] = keys_of(number)
        if source and chance.random() < 0.5:
            tables[f"source.beside_{source['driver']}_{len(source)}"] = source
        table |= {key: chance.choice(each) for key, each in LIMITS.items() if chance.random() < 0.35}
        if "register" in table:
            for key in ("min_on", "min_off", "active"):
                table.pop(key, None)
            table |= {"value": chance.choice(["air.temperature", "10 * sqrt(air.temperature)"]), "min": 0, "max": 50}
            table["safe"] = chance.choice([0, 20])
        else:
            follows = [{"on_when": f"{other}.on"} for other in may_pair if "value" not in tables[f"output.{other}"]]
            table |= chance.choice(RULES + follows)
            if chance.random() < 0.15:
                table["safe"] = "on"
                continue
        table |= {key: chance.choice(each) for key, each in HOLDING_OFF.items() if chance.random() < 0.35}
        if "from" in table and "never_when" in table:
            table["never_when"] = table["never_when"].replace("air.", "")
        if may_pair and chance.random() < 0.5:
            table["never_with"] = [chance.choice(may_pair)]
        may_pair.append(name)
    return "".join(f"[{name}]\n{_lines(table)}" for name, table in tables.items())


def _lines(table, between="\n"):
    values = {k: f"{{{_lines(v, ', ')[:-2]}}}" if isinstance(v, dict) else json.dumps(v) for k, v in table.items()}
    return "".join(f"{key} = {value}{between}" for key, value in values.items())


def random_events(chance, plan, duration_s):
    """The weather, commands, and the edits that `random_schedule` does not make."""

    def at():
        return f"at {chance.uniform(1, 0.85 * duration_s):.2f}s"

    for _ in range(round(duration_s / 30)):
        yield f"set air.temperature={chance.choice([-5, 10, 20, 30, 30, 40])} {at()}"
    for _ in range(round(duration_s / 100)):
        yield f"set air.humidity={chance.choice([50, 50, 90])} {at()}"
    for output in plan.outputs:
        for _ in range(chance.randint(0, 2)):
            state = chance.choice(["auto", "off", *["33" if output.limits.takes_number else "on"] * 3])
            yield f"override {output.name} {state} {at()} {chance.choice(['', 'for 5s', 'for 1m'])}"
        edit = chance.choice(["max_on=40s", "never_with=fan", "every=2s", "enabled=false", "safe=on", "min_off=5s"])
        if chance.random() < 0.3:
            yield f"{chance.choice(['reload', 'reload', 'crash'])} gateway with {output.name}.{edit} {at()} for 20s"
    action = chance.choice(["unplug air", "mute air.temperature", "kill air.humidity"])
    yield f"{action} {at()} for {chance.choice([5, 50])}s"


def _accepted_graph(chance):
    while True:
        text = random_graph(chance)
        try:
            return text, parse_graph(text)
        except InvalidGraph as error:
            if "which is active high" not in str(error):
                raise


def random_drill(seed, duration_s=300):
    """Its graph's text, and its books. Their `faults` can be typed again."""
    chance = Random(seed)
    text, plan = _accepted_graph(chance)
    file = GraphFile(Path("graph.toml"), text)
    faults = random_schedule(chance.choice([0, 2, 4, 8]), plan, duration_s, seed, file)
    for event in sorted(random_events(chance, plan, duration_s), key=lambda e: float(e.split(" at ")[1].split("s")[0])):
        with suppress(BadFault):  # Not every edit leaves a valid graph.
            faults += parse_faults([event], plan, file=file)
    return text, run_drill(plan, duration_s, faults, seed=seed, keeps_records=False).books
