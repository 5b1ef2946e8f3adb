import pytest
from click.testing import CliRunner

from tickgate.cli.main import main


@pytest.fixture
def cli():
    """A command that starts no gateway, in this process."""

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    return invoke


@pytest.fixture
def graph_file(tmp_path):
    def write(text):
        (tmp_path / "graph.toml").write_text(text)
        return tmp_path / "graph.toml"

    return write
