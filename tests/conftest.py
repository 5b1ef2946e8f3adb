import signal

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from support import fork_server
from support.mosquitto import Mosquitto
from tickgate.cli.main import main
from tickgate.observability.config import ObservabilityConfig, configure_observability

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A script's background job ignores Ctrl-C, and the commands that tests start and interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    fork_server.is_allowed = not item.get_closest_marker("cold_start")


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def cli():
    """A command that starts no gateway, in this process."""

    def invoke(*arguments, stdin=None):
        return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)

    yield invoke
    configure_observability(ObservabilityConfig())  # A command may have changed the log's level.


@pytest.fixture
def graph_file(tmp_path):
    def write(text):
        (tmp_path / "graph.toml").write_text(text)
        return tmp_path / "graph.toml"

    return write
