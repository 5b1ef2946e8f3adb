import pytest

from system.roots import fill_wheelhouse


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The project's, with all that it needs in the same folder."""
    return fill_wheelhouse(tmp_path_factory.mktemp("wheels"))
