"""A source archive and a git URL give the same package as the wheel. No network is needed."""

import subprocess
import sys

import pytest

from support.shared import ROOT
from support.wheel import install_offline, installed_wheel

PIPS_NOTES = ("RECORD", "direct_url.json")


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.tar.gz"))


def from_sdist(sdist, folder):
    return sdist


def from_git(sdist, folder):
    (folder / "unpacked").mkdir()
    subprocess.run(["tar", "-xf", sdist, "-C", folder / "unpacked"], check=True)
    (tree,) = (folder / "unpacked").iterdir()
    for command in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t", "commit", "-m", "All"]):
        subprocess.run(["git", *command], cwd=tree, check=True, capture_output=True)
    return f"git+{tree.as_uri()}"


def installed_files(venv):
    """All that pip installed, but for its notes on where the package came from."""
    (site_packages,) = venv.glob("lib/*/site-packages")
    files = [file for file in site_packages.rglob("*") if file.is_file() and file.suffix != ".pyc"]
    found = {str(file.relative_to(venv)): file.read_bytes() for file in files if file.name not in PIPS_NOTES}
    return found | {"bin/tickgate": (venv / "bin/tickgate").read_bytes().replace(bytes(venv), b"")}


@pytest.mark.parametrize("origin", [from_sdist, from_git], ids=["sdist", "git"])
def test_it_installs_the_same_files_as_the_wheel(tmp_path, tmp_path_factory, sdist, origin):
    ours = installed_files(install_offline(origin(sdist, tmp_path), tmp_path))
    wheels = installed_files(installed_wheel(tmp_path_factory))
    assert [name for name in ours | wheels if ours.get(name) != wheels.get(name)] == []


def test_the_wheel_installs_runs_and_has_its_unit(tmp_path, tmp_path_factory):
    venv = installed_wheel(tmp_path_factory)

    def output(*arguments):
        command = [venv / "bin/tickgate", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    assert '"simulated":true' in output("demo", "--fast", "--duration", "5s")
    assert "bme280" in output("scan", "--simulate", "--i2c")
    (uplot,) = venv.glob("lib/*/site-packages/tickgate/service/page/static/vendor/uplot")
    assert sorted(file.name for file in uplot.iterdir()) == ["LICENSE", "uPlot.iife.min.js", "uPlot.min.css"]
    output("service", "install", "--root", tmp_path / "image")
    assert "Type=notify" in (tmp_path / "image/etc/systemd/system/tickgate.service").read_text()
