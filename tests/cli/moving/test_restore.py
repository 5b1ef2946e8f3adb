"""Restoring is all or nothing, and writes only where it is told."""

import gzip
import hashlib
import io
import json
import os
import pwd
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tickgate.config.edit.starter import starter_graph
from tickgate.delivery.store.database import Store
from tickgate.service.process import installed
from tickgate.service.process.state_folder import locked

GRAPH = b'[source.air]\ndriver = "sht3x"\n'
FILES = {"graph/graph.toml": GRAPH, "graph/secrets/token": b"word", "state/history.sqlite": b"past"}


def pack(files=FILES, *, listed=None, extra=None, sizes=None, **changes):
    """An archive of format 1, made without the code under test. It must restore in every release."""
    sums = {n: {"size": len(c), "sha256": hashlib.sha256(c).hexdigest()} for n, c in (listed or files).items()}
    sums |= {name: {"size": size, "sha256": ""} for name, size in (sizes or {}).items()}
    manifest = {"format": 1, "graph": "graph.toml", "gateway": "old-host", "named_by_host": True, "simulated": False}
    manifest |= {"made": "2026-01-01T00:00:00Z", "version": "0.1.0", "to_do": [], "secrets": [], "files": sums}
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w") as tar:
        for name, content in {"manifest.json": json.dumps(manifest | changes).encode(), **files}.items():
            (header := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(header, io.BytesIO(content))
        if extra:
            tar.addfile(extra)
    return gzip.compress(plain.getvalue())


def special(kind, name="graph/other"):
    header = tarfile.TarInfo(name)
    header.type, header.linkname = kind, "graph.toml"
    return {"extra": header, "listed": FILES | {name: b""}}


@pytest.fixture
def restore(tmp_path, cli):
    def run(content):
        (tmp_path / "backup").write_bytes(content)
        return cli("restore", tmp_path / "backup", "-g", tmp_path / "etc/graph.toml", "--state-dir", tmp_path / "lib")

    return run


def tree(folder):
    files = (path for path in folder.rglob("*") if path.name != "backup")
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


def test_format_1_restores_and_says_what_is_left_to_do(tmp_path, restore):
    result = restore(pack(made="2999-01-01T00:00:00Z", to_do=["Mind the \x1b[2J gap."]))
    assert {name: content for name, content in tree(tmp_path).items() if content} == {
        "etc/graph.toml": GRAPH,
        "etc/secrets/token": b"word",
        "lib/history.sqlite": b"past",
    }
    wanted = "gateway.name=old-host", "clock is behind", "record ids", "Mind the  [2J gap", "tickgate run"
    assert [each for each in wanted if each not in result.stdout] == []


BAD = {
    "no archive": (b"hello", "damaged"),
    "cut short": (pack()[:-60], "damaged"),
    "cut at its sum": (pack()[:-4], "ends too soon"),
    "changed": (pack(FILES | {"state/history.sqlite": b"cast"}, listed=FILES), "checksum"),
    "longer": (pack(FILES | {"state/history.sqlite": b"pasta"}, listed=FILES), "wrong size"),
    "lacking": (pack(listed=FILES | {"graph/more": b""}), "is missing"),
    "unlisted": (pack(FILES | {"graph/more": b""}, listed=FILES), "does not list"),
    "twice": (pack(extra=tarfile.TarInfo("graph/graph.toml")), "lists once"),
    "later": (pack(format=2), "version 2"),
    "later store": (pack(FILES | {"state/state.sqlite": b"SQLite".ljust(63, b"\0") + b"\x09"}), "format 9"),
    "no manifest keys": (pack(to_do=None), "damaged"),
    "huge": (pack(sizes={"state/history.sqlite": 10**12}), "too large"),
    "many": (pack(listed=FILES | {f"graph/{n}": b"" for n in range(2000)}), "too large"),
    "long header": (pack(extra=tarfile.TarInfo("x" * 2_000_000)), "header is too large"),
    "file as folder": (pack(FILES | {"graph/secrets/token/x": b""}), "Nothing was restored"),
    "graph elsewhere": (pack(graph="../graph.toml"), "no graph file"),
    **{
        name: (pack(FILES | {name: b""}), "outside")
        for name in ("graph/../x", "/x", "x", "graph//x", "graph/.ssh/x", "state/outputs.json")
    },
    **{f"type {kind}": (pack(**special(kind.encode())), "only files") for kind in "123456"},
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_archive_is_refused_and_leaves_nothing(tmp_path, restore, name):
    result = restore(BAD[name][0])
    assert (result.exit_code, tree(tmp_path)) == (1, {})
    assert BAD[name][1] in result.stderr


@pytest.mark.parametrize("name", ["etc/graph.toml", "etc/secrets/token", "lib/state.sqlite", "lib/state.sqlite-wal"])
def test_it_overwrites_nothing_and_joins_no_other_state(tmp_path, restore, name):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text("mine")
    before = tree(tmp_path)
    assert f"would overwrite {tmp_path / name}" in restore(pack()).stderr
    assert tree(tmp_path) == before


def test_it_follows_no_link_and_waits_for_no_gateway(tmp_path, restore):
    (tmp_path / "etc").mkdir(), (tmp_path / "other").mkdir()
    (tmp_path / "etc" / "secrets").symlink_to(tmp_path / "other")
    assert "is a link" in restore(pack()).stderr
    with locked(tmp_path / "lib"):
        assert "a gateway is running" in restore(pack()).stderr
    assert not any(tree(tmp_path).values())


def install(folder):
    (folder / "etc").mkdir(), (folder / "lib").mkdir()
    (folder / "etc/graph.toml").write_text(starter_graph())
    (folder / "lib/last-good.toml").write_text(f'{starter_graph()}\n# Copied by tickgate from: ["graph.toml", {{}}]\n')
    (folder / "lib/history.sqlite").write_text("an hour")
    Store(folder / "lib/state.sqlite").close()


@pytest.mark.parametrize("step", range(7))
@pytest.mark.parametrize("is_killed", [False, True])
def test_a_fault_at_any_step_is_undone_and_a_kill_is_finished_by_another_try(
    tmp_path, restore, monkeypatch, step, is_killed
):
    def rename(path, target):
        if len(calls) == step or (is_killed and len(calls) > step):
            calls.append(path)
            raise OSError(5, "Input/output error")
        calls.append(path)
        return real(path, target)

    install(tmp_path)
    before, calls, real = tree(tmp_path), [], Path.rename
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename)
        assert restore(pack()).exit_code == 1
    if is_killed:
        assert step == 0 or not (tmp_path / "etc/graph.toml").exists()
    else:
        assert tree(tmp_path) == before
    assert restore(pack()).exit_code == 0
    assert (tree(tmp_path)["etc/graph.toml"], tree(tmp_path)["lib/history.sqlite"]) == (GRAPH, b"past")


def test_a_starter_graph_beside_another_graphs_backlog_does_not_make_way(tmp_path, restore):
    install(tmp_path)
    with closing(Store(tmp_path / "lib/state.sqlite")) as store, store.transaction():
        store.insert(("cloud", 1), b"", 1)
    assert "would overwrite" in restore(pack()).stderr


def test_the_service_gets_its_owners(tmp_path, restore, monkeypatch):
    user, owners = pwd.getpwnam("nobody"), {}
    places = {"USER": "nobody", "GRAPH_FILE": tmp_path / "etc/graph.toml", "STATE_FOLDER": tmp_path / "lib"}
    for name, value in places.items():
        monkeypatch.setattr(installed, name, value)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "chown", lambda path, *owner: owners.update({path.stat().st_ino: owner}))
    assert "sudo tickgate service install" in restore(pack()).stdout
    facts = [(tmp_path / name).stat() for name in ("lib", "lib/history.sqlite", "etc/graph.toml", "etc/secrets/token")]
    ours, roots = (user.pw_uid, user.pw_gid), (0, user.pw_gid)
    assert [(owners[each.st_ino], each.st_mode & 0o777) for each in facts] == [
        (ours, 0o750),
        (ours, 0o640),
        (roots, 0o640),
        (roots, 0o600),
    ]
