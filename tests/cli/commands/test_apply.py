"""`tickgate apply`: its judgement on made-up statuses, and its steps against a gateway."""

import asyncio
import fcntl
import json
import os
import signal
from pathlib import Path

import pytest

from support.gateway import VirtualRun
from support.process import GatewayProcess
from support.servers import wait_until
from tickgate.cli.commands.apply.judge import Judge
from tickgate.config.edit.staging import Staged
from tickgate.config.toml.problems import InvalidGraph
from tickgate.service.control.client import ask
from tickgate.service.process.graph_keeper import GraphKeeper
from tickgate.service.process.trial import LEASE_S, Trial, offer_file

HOST = '[source.host]\ndriver = "system"\nevery = "0.1s"\n[sink.log]\ntype = "stdout"\nfrom = "host"\n'
DEAD = '[source.rig]\ndriver = "lines"\nport = "/dev/nonesuch"\n'


def status(**states):
    """A name that begins with "to" is a sink's. "ill" is up, with a problem."""
    shown = {"sources": {}, "sinks": {}, "outputs": {}, "problems": [], "problem_details": []}
    for name, state in states.items():
        kind = "sink" if name.startswith("to") else "source"
        part = {"type": "http", "delivered": int(state == "up"), "age_s": 100 * (state == "slow")}
        shown[f"{kind}s"][name] = part | {"state": state if state in ("down", "starting") else "up"}
        if state in ("down", "ill"):
            shown["problems"].append(name)
            shown["problem_details"].append({"kind": kind, "name": name})
    return shown


def judged(before, *seen, ignored=(), idle=()):
    changes = {
        "added": [*seen[-1].keys() - before.keys()],
        "changed": [],
        "removed": [*before.keys() - seen[-1].keys()],
    }
    judge = Judge(status(**before), changes, ignored, idle)
    for elapsed_s, states in enumerate(seen):
        judge.see(status(**states), elapsed_s)
    return judge


@pytest.mark.parametrize(
    ("before", "seen", "is_fault"),
    [
        ("up", "up up", False),
        ("up", "up ill", True),
        ("up", "down up", False),
        ("up", "down up down up", True),
        ("down", "down down", False),
        ("ill", "ill ill", False),
        ("ill", "ill down", True),
        ("starting", "down", False),
        (None, "starting down", True),
    ],
)
def test_only_what_got_worse_is_a_fault(before, seen, is_fault):
    arguments = {"a": before} if before else {}, *({"a": state} for state in seen.split())
    assert bool(judged(*arguments).faults()) == is_fault
    assert judged(*arguments, ignored=["a"]).faults() == []


def test_a_lasting_fault_ends_the_watch():
    assert [judged({"a": "up"}, *[{"a": "down"}] * polls).has_failed for polls in (30, 31)] == [False, True]


def test_new_parts_are_awaited_until_they_have_read_or_delivered():
    seen = {"old": "slow", "new": "starting", "fine": "up", "to_a": "connected", "to_b": "up", "to_phone": "connected"}
    judge = judged({"old": "up"}, seen, idle=["to_phone"])
    assert judge.awaited() == [("source", "new"), ("sink", "to_a")]
    assert judge.never_up() == ['source "new": it has not come up']
    assert judge.untried() == ["new", "old", "to_a", "to_phone"]


@pytest.mark.parametrize(("was_s", "is_s", "is_fault"), [(2, None, True), (2, 1, False), (None, None, False)])
def test_a_change_that_cuts_a_hub_off_from_its_records_is_a_fault(was_s, is_s, is_fault):
    before, after = status(fleet="up"), status(fleet="up")
    before["sources"]["fleet"] |= {"driver": "mqtt", "age_s": was_s}
    after["sources"]["fleet"] |= {"driver": "mqtt", "age_s": is_s}
    judge = Judge(before, {"added": [], "changed": ["fleet"], "removed": []}, (), ())
    judge.see(after, 300)
    assert (bool(judge.never_up()), judge.untried()) == (is_fault, [] if is_s else ["fleet"])


def write(folder, **texts):
    for name, text in texts.items():
        (file := folder / f"{name.replace('__', '/')}.toml").parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def files_in(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*.toml*")}


def test_a_running_gateway_keeps_a_good_graph_and_goes_back_from_a_bad_one(cli, tmp_path):
    box, new = tmp_path / "box", tmp_path / "new"
    write(box, vars='every = "0.2s"')

    def apply(file, *flags):
        done = cli("apply", file, "--state-dir", box / "state", "--watch", "0.2s", "--json", *flags)
        report = json.loads(done.stdout)
        assert report["changed"] == (report["result"] == "changed")
        return done.exit_code, report["result"]

    with GatewayProcess(box, HOST) as gateway:
        write(new, g='include = "p/*.toml"\n' + HOST, p__a='[source.b]\ndriver = "system"\nevery = "{vars.every}"\n')
        assert apply(new / "g.toml", "--dry-run") == (0, "changed")
        assert not (box / "p").exists()
        assert [apply(new / "g.toml") for _ in range(2)] == [(0, "changed"), (0, "unchanged")]
        good = files_in(box)
        assert (good["graph.toml"], good["p/a.toml"]) == tuple(files_in(new)[name] for name in ("g.toml", "p/a.toml"))
        assert "source.b" in good["state/last-good.toml"]

        write(new, p__dead=DEAD + '[sink.far]\ntype = "file"\npath = "/dev/null/x"\nspool = true\n')
        assert apply(new / "g.toml", "--watch", "0.5s") == (3, "went_back")
        after = ask(box / "state", "status")
        assert (list(after["sources"]), after["problems"], files_in(box)) == (["b", "host"], [], good)
        assert gateway.logs("gateway.trial_dropped")

        write(box, p__dead=DEAD, vars='every = "0.3s"')  # In place.
        assert apply(box / "graph.toml") == (3, "went_back")
        assert files_in(box) == good | {"p/.dead.toml.rejected": DEAD, ".vars.toml.rejected": 'every = "0.3s"'}
        assert not (box / "state/trial.json").exists()

        write(new, p__dead=DEAD)
        assert apply(new / "g.toml", "--ignore", "rig") == (0, "changed")
        wait_until(lambda: ask(box / "state", "status")["problems"], what="the dead source to be seen")
        write(new, vars='every = "0.4s"')
        assert apply(new / "g.toml") == (0, "changed"), "what was unwell already does not count"
        assert gateway.stop(signal.SIGTERM) == 0


def test_with_no_gateway_it_checks_and_writes_and_only_one_is_at_work(cli, tmp_path):
    write(tmp_path, box__graph=HOST, new__g='include = "a.toml"\n' + HOST, new__a=DEAD + "bad = 1")
    (graph := tmp_path / "box/graph.toml").chmod(0o640)
    command = "apply", tmp_path / "new/g.toml", "--graph", graph, "--state-dir", tmp_path / "state"
    done = cli(*command)
    assert (done.exit_code, files_in(graph.parent)) == (78, {"graph.toml": HOST})
    assert done.stderr.startswith(f"{tmp_path}/new/a.toml:4: ")
    write(tmp_path, new__a=DEAD)
    fcntl.flock(lock := os.open(graph.parent, os.O_RDONLY), fcntl.LOCK_EX)
    assert cli(*command).exit_code == 75
    os.close(lock)
    assert "only checked" in cli(*command).stdout
    assert graph.with_name("a.toml").stat().st_mode & 0o777 == 0o640
    assert cli(*command).stdout.startswith("unchanged")


def test_nothing_outside_the_graphs_folder_is_written_and_no_secret_is_copied(tmp_path):
    sink = '[sink.s]\ntype = "http"\nurl = "http://h.invalid"\ntoken_file = "token.toml"\n'
    write(
        tmp_path, a__new__g='include = "../common.toml"\n' + sink, a__common=HOST, a__new__token="x", b__box__graph=""
    )
    paths = tmp_path / "a/new/g.toml", tmp_path / "b/box/graph.toml"
    with pytest.raises(InvalidGraph, match="cannot read it"):
        Staged(*paths)
    write(tmp_path, b__common=DEAD)
    staged = Staged(*paths)
    assert list(staged.to_write()) == [paths[1]]
    assert len([each for each in staged.warnings if "is not copied" in each]) == 2


AIR = '[source.air]\ndriver = "bme280"\nevery = "1s"\n[sink.s]\ntype = "stdout"\n'
TOTAL = '[node.sum]\ntype = "total"\nfrom = "air"\nfields.n = { integral = "humidity" }\n'


@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_trial_that_nobody_ends_is_undone_by_a_start_and_by_the_gateway(tmp_path, is_in_place):
    old = AIR + 'from = "sum"\n' + TOTAL
    write(tmp_path, graph=old)
    graph, state = tmp_path / "graph.toml", tmp_path / "state"
    state.mkdir()

    async def script(run):
        async def take_up(plan):
            await run.reload(AIR if not plan.nodes else old)
            return {}

        keeper = GraphKeeper(graph, state)
        keeper.load()
        keeper.accept()
        await asyncio.sleep(100)
        before = run.records[-1]["values"]["n"]
        offer_file(graph).write_text(json.dumps({str(graph): AIR}))
        if is_in_place:
            graph.write_text(AIR)
        trial = Trial(keeper, run.gateway, asyncio.Lock(), take_up)
        await trial.answer("begin")
        await asyncio.sleep(LEASE_S - 1)
        assert await trial.answer("renew")
        await asyncio.sleep(LEASE_S - 1)
        assert not run.gateway.plan.nodes

        after_a_power_cut = GraphKeeper(graph, state, may_fall_back=True)
        assert after_a_power_cut.load_at_start().nodes
        assert after_a_power_cut.is_unproven == is_in_place

        await asyncio.sleep(5)
        assert run.records[-1]["values"]["n"] > before, "the total goes on"
        assert keeper.is_unproven == is_in_place
        graph.write_text(AIR + "# Mended by hand.")
        assert not GraphKeeper(graph, state, may_fall_back=True).load_at_start().nodes
        await keeper.finish()

    VirtualRun(old, state).play(script)


def test_an_install_copies_what_the_graph_includes(cli, tmp_path):
    write(tmp_path, new__g='include = "p/*.toml"', new__p__a=HOST, new__vars="a = 1")
    (root := tmp_path / "root").mkdir()
    assert cli("service", "install", "--root", root, "--graph", tmp_path / "new/g.toml").exit_code == 0
    assert files_in(root / "etc/tickgate").keys() == {"graph.toml", "p/a.toml", "vars.toml"}
    assert "1 source" in cli("check", Path(root, "etc/tickgate/graph.toml")).stdout
