import pytest

from support.mosquitto import Subscriber
from support.process import Pty


@pytest.fixture
def rig(tmp_path):
    with Pty(tmp_path / "rig") as pty:
        yield pty


@pytest.fixture
def source(rig):
    """The start of a graph file, which by itself prints the pty's lines."""
    return f'[source.rig]\ndriver = "lines"\nport = "{rig.link}"\n'


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker) as subscribed:
        yield subscribed
