"""Every example in the manual runs.

A TOML block with a source is a whole graph. A block that begins `# NAME.ext` is a file that the page's others use.
"""

import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from support.gateway import json_lines
from support.shared import ROOT
from tickgate.cli.main import main
from tickgate.config.catalogue import NODE_TYPES, SINK_TYPES

PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(text, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def examples(language, marker=""):
    return [
        pytest.param(name, block, id=f"{name}-{at}")
        for name, text in PAGES.items()
        for at, block in enumerate(blocks(text, language))
        if marker in block
    ]


def save_files(page, folder):
    for block in blocks(PAGES[page]):
        if named := re.match(r"# ([\w-]+\.\w+)\n", block):
            (folder / named[1]).write_text(block)


@pytest.mark.parametrize(("page", "graph"), examples("toml", "[source."))
def test_a_graph_gives_records(page, graph, tmp_path, capfd):
    save_files(page, tmp_path)
    (tmp_path / "graph.toml").write_text(graph)
    result = CliRunner().invoke(
        main, ["run", str(tmp_path / "graph.toml"), "--simulate", "--fast", "--duration", "10m"]
    )
    assert result.exit_code == 0, result.output
    assert '"level": "error"' not in result.output
    assert json_lines(capfd.readouterr().out)


@pytest.mark.parametrize(("page", "program"), examples("python"))
def test_a_program_runs(page, program, tmp_path):
    save_files(page, tmp_path)
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=60)


@pytest.mark.parametrize("kind", [*NODE_TYPES, *SINK_TYPES])
def test_each_node_and_sink_has_an_example(kind):
    assert any(f'type = "{kind}"' in example.values[1] for example in examples("toml", "[source."))
