"""A backup is one instant of a gateway, whatever that is doing."""

import asyncio
import errno
import fcntl
import json
import os
import shutil
import tarfile
import threading
from base64 import b64decode
from contextlib import closing
from itertools import count

import pytest

from support.disks import BadDisk
from support.gateway import VirtualRun, readings_in
from support.process import GatewayProcess, Pty, numbered
from support.servers import wait_until
from support.web import WebServer
from tickgate.cli.moving import archive
from tickgate.delivery.snapshot import Overlay, Run
from tickgate.delivery.store.database import Store
from tickgate.nodes.commands import Pause
from tickgate.service import snapshots
from tickgate.service.control.client import ControlError, ask
from tickgate.uplinks.history.reader import Reader

BUSY = """
[gateway]
name = "shed"
checkpoint_every = "7s"
[source.air]
driver = "sht3x"
every = "2s"
[node.short]
type = "window"
every = "5s"
[node.long]
type = "window"
every = "20s"
[node.once]
type = "exactly_once"
[sink.raw]
type = "http"
url = "http://127.0.0.1:1"
[sink.paced]
type = "http"
url = "http://127.0.0.1:1"
every = "10s"
""" + "".join(
    f'[sink.of_{node}]\ntype = "http"\nurl = "http://127.0.0.1:1"\nfrom = "{node}"\n'
    for node in ("short", "long", "once")
)


def by_id(records):
    return list({record["id"]: record for record in records}.values())


@pytest.mark.parametrize(("at_s", "fault"), [(14.6, None), (34.6, "full")])
def test_a_snapshot_holds_each_reading_once_wherever_it_is(tmp_path, at_s, fault):
    old, new, taken, sent = tmp_path / "old", tmp_path / "new", {}, {}
    old.mkdir(), new.mkdir()

    async def before(run):
        run.uplinks["raw"].up = run.uplinks["of_short"].up = run.uplinks["of_once"].up = False
        await asyncio.sleep(at_s)
        run.disk.fault = fault
        await run.gateway.disk.transact(lambda store: None)
        taken.update(await snapshots.snapshot(run.gateway), count=run.node("air").counts.readings)
        sent.update({name: [*uplink.records] for name, uplink in run.uplinks.items()})
        frozen, run.disk.fault = (old / "state.sqlite").read_bytes(), None
        async with run.gateway.disk.turn:  # Enough to have the log folded in, and then the file shrunk.
            await run.gateway.disk.transact(lambda store: store.write_note("filler", "1" * 700_000))
            await run.gateway.disk.transact(lambda store: store.write_note("filler", None))
        run.uplinks["raw"].up = True
        await asyncio.sleep(11)
        assert len(run.uplinks["raw"].records) > taken["count"]
        assert (old / "state.sqlite").read_bytes() == frozen
        shutil.copy(old / "state.sqlite", new)
        await snapshots.snapshot(run.gateway, taken["token"], end=True)

    async def after(run):
        await asyncio.sleep(1)
        run.node("air").obey(Pause())
        await asyncio.sleep(45)
        counts.append(run.node("air").counts.readings)

    VirtualRun(BUSY, old, disk=BadDisk()).play(before)
    (new / "state.sqlite-wal").write_bytes(b64decode(taken["log"]))
    told, counts = json.loads(json.dumps(taken)), []
    with closing(Store(new / "state.sqlite")) as store, store.transaction():
        Overlay([Run(*run) for run in told["runs"]], told["states"]).write(store)
    restored = VirtualRun(BUSY, new).play(after, start_s=at_s + 1)
    for name, uplink in restored.uplinks.items():
        assert readings_in(by_id(sent[name] + uplink.records), "temperature") == taken["count"] + counts[0], name
    with closing(Store(new / "state.sqlite")) as store:
        assert [key for key in store.read_states() if key.startswith("Queue")] == []


def test_a_killed_backup_lets_go_of_the_store_and_a_second_waits_for_that(tmp_path):
    async def script(run):
        await asyncio.sleep(1)
        token = (await snapshots.snapshot(run.gateway))["token"]
        with pytest.raises(ControlError, match="another backup"):
            await snapshots.snapshot(run.gateway)
        await asyncio.sleep(snapshots.LEASE_S + 1)
        assert not run.gateway.disk._store.is_frozen
        with pytest.raises(ControlError, match="given up"):
            await snapshots.snapshot(run.gateway, token, end=True)

    VirtualRun('[source.air]\ndriver = "sht3x"', tmp_path).play(script)


LOADED = """
[gateway]
name = "shed"
commit_every = "0.2s"
trust_clock = true
[source.rig]  # The bench.
driver = "lines"
port = "{port}"
[node.day]
type = "window"
count = 1000000
[sink.cloud]
type = "http"
url = "{url}/ingest"
from = ["rig", "day"]
[sink.kept]
type = "history"
from = "rig"
"""


def test_a_gateway_is_renamed_and_backed_up_under_load_and_restores_with_exact_books(tmp_path, cli):
    (old := tmp_path / "old").mkdir()
    new, is_done, places = tmp_path / "new", threading.Event(), ("--state-dir", old / "state")

    def feed():
        for start in count(0, 20):
            pty.write(numbered(range(start, start + 20)))
            if is_done.wait(0.01):
                return

    def stored(sink):
        return ask(old / "state", "status")["sinks"][sink]["stored"]

    with WebServer(lambda request: 503) as server, Pty(tmp_path / "rig") as pty:
        with GatewayProcess(old, LOADED.format(port=pty.link, url=server.url)) as gateway:
            gateway.greet(pty, "rig")
            (feeder := threading.Thread(target=feed)).start()
            try:
                wait_until(lambda: stored("cloud") > 100)
                for names in (("cloud", "hub"), ("day", "all")):
                    assert cli("rename", *names, *places).exit_code == 0
                made = cli("backup", tmp_path / "shed.tar.gz", *places)
                before = stored("hub")
                wait_until(lambda: stored("hub") > before)
            finally:
                is_done.set(), feeder.join()
            assert (made.exit_code, made.stderr.count("\n")) == (0, 1), made.output
        restored = cli("restore", tmp_path / "shed.tar.gz", "-g", new / "graph.toml", "--state-dir", new / "state")
        assert restored.exit_code == 0, restored.output
        assert cli("rename", "rig", "bench", "-g", new / "graph.toml", "--state-dir", new / "state").exit_code == 0
        server.answer, server.requests = lambda request: 204, []
        with GatewayProcess(new, (new / "graph.toml").read_text()) as gateway:
            wait_until(lambda: server.requests and not ask(new / "state", "status")["sinks"]["hub"]["backlog"])
            assert gateway.stop() == 0
    records = by_id(record for request in server.requests for record in json.loads(request.body))
    numbers = sorted(record["values"]["seq"] for record in records if "seq" in record["values"])
    assert numbers == list(range(len(numbers)))
    assert len(numbers) > 100
    assert {record["source"] for record in records} == {"bench"}
    with closing(Store(new / "state" / "state.sqlite")) as store:
        ((key, held),) = json.loads(store.read_states()["CountWindow all"]).items()
    assert (key, readings_in(held, "seq")) == ("shed/bench/", len(numbers))
    reader = Reader(new / "state" / "history.sqlite")
    kept = [each.values["seq"] for series in reader.find("bench.seq") for each in reader.query(series)]
    assert sorted(each for each in kept if each < len(numbers)) == numbers


SECRETIVE = """include = ["parts/*.toml"]
[source.probe]
driver = "probe.toml"
port = "/dev/null"
[sink.cloud]
type = "mqtt"
url = "mqtts://me:{vars.word}@broker.example"  # password = hunter1
ca_file = "ca.pem"
cert_file = "both.pem"
[sink.other]
type = "http"
url = "https://example.org/hunter2"
token_file = "secrets/token"
query = { who = "{source}", word = "{vars.word}" }
"""
FILES = {
    "graph.toml": SECRETIVE,
    "vars.toml": 'word = "hunter3"\n',
    "parts/own.toml": '[node.own]\ntype = "python"\nclass = "own.py:Own"\n',
    "parts/own.py": "from tickgate.nodes.filter import Filter\ndef Own(name): return Filter(name, 'true')\n",
    "probe.toml": 'driver = "lines"\n',
    "ca.pem": "public",
    "both.pem": "PRIVATE KEY hunter4",
    "secrets/token": "hunter5",
    "unrelated.txt": "hunter6",
}


@pytest.fixture
def box(tmp_path):
    for name, text in FILES.items():
        (tmp_path / "box" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "box" / name).write_text(text)
    (tmp_path / "out").mkdir()
    return "-g", tmp_path / "box" / "graph.toml", "--state-dir", tmp_path / "state"


def members(file):
    with tarfile.open(file) as tar:
        return {each.name.removeprefix("graph/"): tar.extractfile(each).read().decode() for each in tar}


def test_secrets_are_left_out_unless_asked_for_and_restore_says_which(tmp_path, cli, box):
    file = cli("backup", tmp_path / "out", *box).stdout.strip()
    assert "hunter" not in str(members(file))
    assert 'query = { who = "{source}", word = "{vars.word}" }' in members(file)["graph.toml"]
    assert members(file)["vars.toml"] == 'word = "***"\n'
    assert members(file).keys() == FILES.keys() - {"both.pem", "secrets/token", "unrelated.txt"} | {"manifest.json"}
    said = cli("restore", file, "-g", tmp_path / "new" / "graph.toml", "--state-dir", tmp_path / "new" / "state").stdout
    assert [
        each for each in ("sink.cloud.url, sink.other.url", "in: word", "both.pem", "secrets/token") if each not in said
    ] == []

    whole = tmp_path / "whole.tar.gz"
    assert cli("backup", "--secrets", whole, *box).exit_code == 0
    assert cli("restore", whole, "-g", tmp_path / "all" / "graph.toml", "--state-dir", tmp_path / "s").exit_code == 0
    assert [name for name, text in FILES.items() if members(whole).get(name) != text] == ["unrelated.txt"]
    modes = [
        (tmp_path / name).stat().st_mode & 0o777 for name in (whole, "all/secrets", "all/secrets/token", "all/both.pem")
    ]
    assert modes == [0o600, 0o700, 0o600, 0o600]


def test_a_backup_that_fails_leaves_nothing_and_clears_what_a_killed_one_left(tmp_path, cli, box, monkeypatch):
    def fill_up(name, size):
        raise OSError(errno.ENOSPC, "No space left on device")

    (killed := tmp_path / "out" / ".tickgate-unfinished-1").mkdir()
    (busy := tmp_path / "out" / ".tickgate-unfinished-2").mkdir()
    (killed / "archive").write_text("half")
    fcntl.flock(held := os.open(busy, os.O_RDONLY), fcntl.LOCK_EX)
    monkeypatch.setattr(archive, "_header", fill_up)
    result = cli("backup", tmp_path / "out", *box)
    os.close(held)
    assert (result.exit_code, [*(tmp_path / "out").iterdir()]) == (1, [busy])
    assert "No space left on device. No backup was made." in result.stderr


def test_a_backup_overwrites_nothing(tmp_path, cli, box):
    assert "exists already" in cli("backup", tmp_path / "box" / "ca.pem", *box).stderr
    assert (tmp_path / "box" / "ca.pem").read_text() == "public"


def test_a_damaged_store_is_backed_up_as_it_is_with_a_warning(tmp_path, cli, box):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "state.sqlite").write_text("rubbish" * 500)
    result = cli("backup", tmp_path / "out", *box)
    assert "state.sqlite was damaged" in result.stderr
    assert members(result.stdout.strip())["state/state.sqlite"] == "rubbish" * 500
