"""What `check` and the editing commands make of `[output.NAME]`."""

import pytest

from support.outputs import AIR, CLOUD, output, plan_of
from tickgate.config.diagram import diagram_of
from tickgate.config.edit.drafts import Drafts
from tickgate.config.toml.problems import InvalidGraph


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (output() + output("lamp"), 'output.lamp: output "fan" switches the same'),
        (output("air"), "already the name of a source"),
        (output(on_when="temprature > 3"), 'on_when: unknown field "temprature"; did you mean "temperature"'),
        (output(never_when="tank.level < 3"), 'never_when: unknown source or node "tank"'),
        (output(on_when="temperature >"), "on_when: not a valid expression"),
        (output(off_when="temperature > 3"), "off_when: needs `on_when`"),
        (output(on_when="humidity > 3", off_when="humidity  > 3"), "would never go on"),
        (output(min_on="2m", max_on="1m"), "min_on: is longer than `max_on`"),
        (output(value="3"), "value: this output is a switch"),
        (output(safe=3), "safe: this output is a switch"),
        (output(safe="on", max_on="1m"), "max_on: it would hold the output off"),
        (output(safe=True) + output("lamp", 0x21, never_with="fan"), '"fan" has safe = "on"'),
        (output(never_with="fan"), "names the output itself"),
        (output(never_with="air"), 'unknown output "air"'),
        (output(number=True, on_when="humidity > 3"), "on_when: this output takes a number"),
        (output(number=True, min=3, max=2), "min: is above `max`"),
        (output(number=True, min=3), "safe: is 0 by default"),
        (output(number=True, max=2000), "max: the register holds"),
        (output() + 'from = [{ node = "air", policy = "block" }]', "queues nothing"),
        (output().replace("[output", "[source"), "Name the table [output.fan]"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, error):
    with pytest.raises(InvalidGraph) as raised:
        plan_of(AIR + text, tmp_path)
    assert error in str(raised.value)


def test_an_output_reads_only_what_it_names_and_is_taken_by_default(tmp_path):
    text = AIR + output(on_when="humidity > 3") + output("lamp", 0x21, never_with="fan") + CLOUD
    plan = plan_of(text, tmp_path)
    assert [([edge.node for edge in each.edges], each.never_with) for each in plan.outputs] == [
        (["air"], {"lamp"}),
        ([], {"fan"}),
    ]
    assert ([edge.node for edge in plan.sinks[0].edges], plan.warnings) == (["air", "fan", "lamp"], [])
    assert "─▶ fan    rule" in diagram_of(plan).write("text")
    assert plan.worst_case_bytes > plan_of(AIR + CLOUD, tmp_path).worst_case_bytes
    assert plan.only(plan.sources).outputs == []


def test_an_output_is_added_set_and_removed(tmp_path):
    plan_of(AIR, tmp_path)
    drafts = Drafts(tmp_path / "graph.toml", AIR + output())
    draft = drafts.graph
    draft.add("output", "lamp", {"driver": "./relay.py"}, [("address", "0x21"), ("never_with", "fan")])
    drafts.set("lamp.on_when", "true")
    assert plan_of(draft.text, tmp_path).outputs[1].never_with == {"fan"}
    drafts.remove_all(["fan"])
    assert draft.data()["output"] == {"lamp": {"driver": "./relay.py", "address": 0x21, "on_when": "true"}}


def test_registers_of_wide_numbers_may_not_overlap(tmp_path):
    def plan(other):
        unit = 'driver = "modbus"\nhost = "127.0.0.1"\n'
        return plan_of(f'[output.a]\n{unit}register = 10\ntype = "float32"\n[output.b]\n{unit}{other}\n', tmp_path)

    for other in ("register = 11", 'register = 7\ntype = "int64"'):
        with pytest.raises(InvalidGraph, match='overlap those of output "a"'):
            plan(other)
    for other in ("register = 12", 'register = 6\ntype = "int64"', "coil = 11", "register = 11\nunit_id = 2"):
        assert len(plan(other).outputs) == 2
