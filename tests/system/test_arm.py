"""The package on both of a Pi's architectures and both of its systems, under qemu's user mode."""

import json

import pytest

from support.gateway import json_lines, tickgate
from support.servers import require_program
from support.shared import ROOT
from system.roots import foreign_root, run

EMULATORS = {"arm64": "qemu-aarch64-static", "armhf": "qemu-arm-static"}
WHICH = "import json, platform, sys; print(json.dumps([platform.machine(), sys.maxsize.bit_length() + 1, sys.version]))"


@pytest.mark.parametrize(("architecture", "machine", "bits"), [("arm64", "aarch64", 64), ("armhf", "armv7l", 32)])
@pytest.mark.parametrize(("suite", "version"), [("bookworm", "3.11"), ("trixie", "3.13")])
def test_it_installs_and_gives_the_same_readings(wheel, tmp_path, suite, version, architecture, machine, bits):
    root = foreign_root(suite, architecture)
    (interpreter,), (pip,) = root.glob("usr/bin/python3.??"), root.glob("usr/share/python-wheels/pip-*.whl")
    python = [require_program(EMULATORS[architecture], "qemu-user-static"), "-L", root, interpreter]
    env = {"PYTHONHOME": str(root / "usr"), "PYTHONPATH": str(tmp_path), "PATH": "/usr/bin", "HOME": str(tmp_path)}
    found = json.loads(run(*python, "-c", WHICH, env=env))
    assert (*found[:2], found[2][:4]) == (machine, bits, version)

    offline = ["--isolated", "--no-index", "--no-compile", "--find-links", wheel.parent, "--target", tmp_path]
    run(
        *python,
        pip / "pip",
        "install",
        *offline,
        "--root-user-action=ignore",
        wheel,
        env=env | {"PIP_CONFIG_FILE": "/dev/null"},
    )
    arguments = ["run", ROOT / "graphs/shed.toml", "--simulate", "--fast", "--duration", "5m"]
    theirs = json_lines(run(*python, "-m", "tickgate", *arguments, env=env, cwd=tmp_path))
    ours = json_lines(tickgate(*arguments).stdout)
    assert {record["source"] for record in theirs} == {"air", "rig", "co2"}
    assert [record["time"] for record in theirs] == [record["time"] for record in ours]
    assert [record["values"] for record in theirs] == [pytest.approx(record["values"]) for record in ours]
