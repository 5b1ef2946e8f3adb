"""A renamed part goes on as if it had always had its new name."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

from support.disks import BadDisk
from support.gateway import VirtualRun, readings_in
from support.history import START_S, Store
from support.records import record
from tickgate.cli.moving import rename as command
from tickgate.config.edit.edits import Draft
from tickgate.config.edit.renaming import rename_in
from tickgate.config.graph import load_graph
from tickgate.nodes.commands import Pause
from tickgate.readings.renames import Rename, Renames
from tickgate.service.gateway import CannotReload
from tickgate.service.renames import with_renames

# Each @ is the source's name, in the form that its place needs: @k a key, @e in an expression, @ as it is.
EVERY_PLACE = '''\
# air is the one by the door.
[source.@k]   # air
driver = "sht3x"
tags = { air = "air" }

[source]
pond.driver = "sht3x"
pond.address = 0x45

[node.gap]
type = "derive"
From = [  # both
  { node = "@", capacity = 5 },
  'pond',
]
fields.air.expression = """
  @e.temperature - pond.temperature.max"""

[node.pick]
type = "router"
from = "@"
strategy = "by_key"
outputs = ["air"]
routes = { @k = "air" }

[node.pace]
type = "control"
from = "frost"
field = "frost"
to = ["@"]
when_true = "every 1s"

[node.frost]
type = "alarm"
when = "@e.temperature < 2 and pond.humidity > 1"

[output.fan]
driver = "gpio"
pin = 22
on_when = "@e.humidity > 80"

[sink.phone]
type = "http"
url = "http://127.0.0.1:1/air"
from = ["@"]
payload = "air.temperature {{air.x}} is {@e.temperature:.1f|air.none}"

[sink.sheet]
type = "file"
path = "air.csv"
from = ["@", "pick.air", "gap"]
columns = ["@.humidity"]
'''


def spelled(name):
    key, word = (name, name) if name.isidentifier() else (f'"{name}"', f"'{name}'")
    return EVERY_PLACE.replace("@k", key).replace("@e", word).replace("@", name)


@pytest.fixture
def rename(tmp_path, cli):
    return lambda *names: cli("rename", *names, "-g", tmp_path / "graph.toml", "--state-dir", tmp_path / "state")


@pytest.mark.parametrize("new", ["porch", "north wall"])
def test_every_reference_changes_and_nothing_else_does(graph_file, rename, new):
    (graph := graph_file("")).write_bytes(spelled("air").replace("\n", "\r\n").encode())
    result = rename("air", new)
    assert result.exit_code == 0, result.output
    assert graph.read_bytes().decode() == spelled(new).replace("\n", "\r\n")
    assert "graph.toml:4" in result.stderr
    assert rename("source.air", new).exit_code == 0  # Again, as Ansible would.


def test_an_alarm_keeps_its_event_and_an_output_and_a_sink_their_lists(graph_file, rename):
    more = '[output.vent]\ndriver = "gpio"\npin = 23\nnever_with = "fan"\nremote = ["hub"]\non_when = "frost.frost"\n'
    graph = graph_file(f'{spelled("air")}{more}[sink.hub]\ntype = "mqtt"\nurl = "mqtt://127.0.0.1:1"\n')
    for names in (("frost", "cold"), ("fan", "blower"), ("hub", "cloud")):
        assert (result := rename(*names)).exit_code == 0, result.output
    wanted = 'event = "frost"', 'from = "cold"', '"cold.frost"', 'never_with = "blower"', 'remote = ["cloud"]'
    assert [each for each in wanted if each not in graph.read_text()] == []


@pytest.mark.parametrize(
    ("names", "cause"), [("ari x", 'did you mean "air"'), ("air fan", "already an output"), ("air a.b", "1 to 64")]
)
def test_a_bad_rename_changes_nothing(tmp_path, graph_file, rename, names, cause):
    graph = graph_file(spelled("air"))
    assert cause in rename(*names.split()).stderr
    assert (graph.read_text(), [*(tmp_path / "state").iterdir()]) == (spelled("air"), [])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", range(4))
def test_after_a_crash_at_any_step_the_state_matches_the_graph_and_another_try_finishes(
    tmp_path, graph_file, rename, monkeypatch, step
):
    def replace_or_die(path, target):
        if len(calls) == step:
            raise Killed
        calls.append(path)
        return real(path, target)

    graph, calls, real = (
        graph_file('include = "in.toml"\n[sink.out]\ntype = "stdout"\nfrom = "air"\n'),
        [],
        Path.replace,
    )
    (tmp_path / "in.toml").write_text('[source.air]\ndriver = "sht3x"\n')
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_or_die)
        with pytest.raises(Killed):
            rename("air", "porch")
    if step != 2:  # Between its two files the graph is invalid, and the last good one runs.
        plan = with_renames(load_graph(graph), tmp_path / "state")
        assert (plan.sources[0].name == "porch") == bool(plan.renames) == (step == 3)
    assert rename("air", "porch").exit_code == 0
    assert len(with_renames(load_graph(graph), tmp_path / "state").renames.entries) == 1
    assert load_graph(graph).sources[0].name == "porch"


STATEFUL = """
[gateway]
name = "shed"
checkpoint_every = "25s"
commit_every = "9s"
[source.air]
driver = "sht3x"
every = "5s"
fields.temperature.offset = 1
[node.long]
type = "window"
every = "1m"
[node.once]
type = "exactly_once"
[node.quiet]
type = "deadband"
fields.temperature.absolute = 100
[node.hot]
type = "alarm"
event = "hot"
when = "air.temperature > -50"
[node.sum]
type = "total"
fields.top.max = "temperature"
[sink.cloud]
type = "http"
url = "http://127.0.0.1:1"
from = ["air", "long", "hot"]
[sink.thin]
type = "http"
url = "http://127.0.0.1:1"
from = ["quiet"]
[sink.rest]
type = "http"
url = "http://127.0.0.1:1"
from = ["once", "sum"]
"""


class RenamedRun(VirtualRun):
    def __init__(self, text, folder, renames=(), **options):
        self.text, self.renames = text, [*renames]
        super().__init__(text, folder, **options)

    def rename(self, old, new, section):
        draft = Draft(self.text, Path("graph.toml"))
        self.renames.append(Rename(old, new, section, "shed", len(self.renames)))
        rename_in(draft, self.renames[-1], {})
        self.text = draft.text
        return self.text

    def _plan(self, text):
        return replace(super()._plan(text), renames=Renames(self.renames) if self.renames else None)


@pytest.mark.parametrize("way", ["running", "stopped"])
def test_state_and_backlog_go_on_under_the_new_names(tmp_path, way):
    names, counts = [("air", "porch", "source"), ("long", "slow", "node"), ("cloud", "hub", "sink")], []
    names[:0] = [("hot", "warm", "node"), ("thin", "lean", "sink")]

    async def first(run):
        run.uplinks["cloud"].up = False
        await asyncio.sleep(83)
        counts.append(run.node("air").counts.readings)
        if way == "running":
            for each in names:
                await run.reload(run.rename(*each))
                run.uplinks.get("hub", run.uplinks["cloud"]).up = each[0] == "cloud"
            await finish(run)

    async def finish(run):
        await asyncio.sleep(10)
        run.node("porch").obey(Pause())
        counts.append(run.node("porch").counts.readings)
        await asyncio.sleep(70)
        assert run.node("lean").backlog.sink == "lean"  # It was empty.
        assert not [each for each in run.gateway.problems() if each.kind == "sink"]
        states = await run.gateway.disk.transact(lambda store: store.read_states())
        assert [word for word in ("air", "long", "Total sum") if word in json.dumps(states)] == ["Total sum"]

    run = before = RenamedRun(STATEFUL, tmp_path).play(first)
    if way == "stopped":
        run = RenamedRun([before.rename(*each) for each in names][-1], tmp_path, before.renames).play(finish, 84)
    sent = run.uplinks["hub"].records
    streams = {name: [each for each in sent if each.get("stream") == name] for name in (None, "slow", "warm")}
    assert {each["source"] for each in sent} == {"porch"}
    assert sum(map(len, streams.values())) == len(sent)
    assert readings_in(streams[None], "temperature") == readings_in(streams["slow"], "temperature") == sum(counts)
    assert len(streams["slow"]) == 2
    assert [each["values"] for each in streams["warm"]] == [{"hot": True}]
    thin = {each["id"]: each for uplink in (before.uplinks["thin"], run.uplinks["lean"]) for each in uplink.records}
    assert readings_in(thin.values(), "temperature") == 1


def test_a_rename_waits_for_a_disk_that_fails(tmp_path):
    async def script(run):
        run.uplinks["cloud"].up = False
        await asyncio.sleep(10)
        run.disk.fault = "read-only"
        with pytest.raises(CannotReload, match="the rename waits"):
            await run.reload(run.rename("cloud", "hub", "sink"))
        run.disk.fault = None
        await asyncio.sleep(10)
        await run.reload(run.text)
        await asyncio.sleep(0.5)
        raw = [each for each in run.uplinks["hub"].records if "stream" not in each]
        assert len(raw) == run.node("air").counts.readings

    RenamedRun(STATEFUL, tmp_path, disk=BadDisk()).play(script)


def test_history_moves_once_and_keeps_what_a_removed_source_left(tmp_path, graph_file, rename):
    graph_file('[gateway]\nname = "shed"\n[source.air]\ndriver = "sht3x"\n')
    (history := Store(tmp_path / "state")).add(
        [
            replace(record(START_S, x=n), gateway=gateway, source=source)
            for n, (gateway, source) in enumerate([("shed", "air"), ("shed", "porch"), ("barn", "air")])
        ]
    )
    assert rename("air", "porch").exit_code == 0
    history.add([replace(record(START_S + 1, x=3), gateway="shed", source="air")])
    command._move_stored(
        command.Places(tmp_path / "graph.toml", tmp_path / "state", False),
        with_renames(load_graph(tmp_path / "graph.toml"), tmp_path / "state").renames,
    )
    kept = {each.name: [r.values["x"] for r in history.reader.query(each)] for each in history.reader.series()}
    assert kept == {"porch.x": [0], "porch~.x": [1], "barn/air.x": [2], "air.x": [3]}


def test_names_can_be_swapped_and_given_to_new_parts():
    steps = [("a", "spare"), ("b", "a"), ("spare", "b"), ("radio", "yard")]
    entries = [
        Rename(old, new, "source", "shed", at * 10**9, is_split=old == "radio")
        for at, (old, new) in enumerate(steps, 5)
    ]
    renames = Renames(entries, ["a", "b", "yard", "radio"])
    firsts = {"a": "b", "b": "a", "yard-7": "radio-7", "radio": "radio~4", "other": "other"}
    assert {name: renames.first_name(name) for name in firsts} == firsts
    assert [*map(renames.present_name, firsts.values()), renames.present_name("yard")] == [*firsts, "yard~"]
    made = [("shed", "a", 1), ("shed", "b", 1), ("shed", "a", 9), ("shed", "radio-7", 1), ("barn", "a", 1)]
    records = [
        replace(record(at_s, x=1), gateway=gateway, source=source, time_ns=at_s * 10**9)
        for gateway, source, at_s in made
    ]
    assert [each.source for each in renames.in_records(records)] == ["b", "a", "a", "yard-7", "a"]


FAMILIES = """
[source.@m]
driver = "modbus"
port = "/dev/ttyUSB0"
unit_id = "1-2"
registers.volts = { register = 30001, type = "float32" }
[source.@r]
driver = "lines"
port = "/dev/ttyACM0"
split_by = "id"
[node.gap]
type = "derive"
from = ["@m-1", "@m-2", "@r"]
fields.gap.expression = "'@m-1'.volts - '@m-2'.volts + '@r-7'.level"
"""


def test_units_and_sensors_go_with_their_table(graph_file, rename):
    graph = graph_file(FAMILIES.replace("@", ""))
    assert [rename(*names).exit_code for names in (("m", "meter"), ("r", "yard"))] == [0, 0]
    assert "in two steps" in rename("yard", "yard-2").stderr
    assert graph.read_text() == FAMILIES.replace("@m", "meter").replace("@r", "yard")
