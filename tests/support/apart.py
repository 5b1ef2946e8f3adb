"""The packages of tests/apart.txt."""

import os
import sys
from pathlib import Path

import pytest

FOLDER = Path(sys.prefix, "apart")


def require_file(name):
    """Without it the test is skipped, except in CI, where a skip would go unseen."""
    if not (FOLDER / name).exists():
        message = f"{name} is not installed. Run: pip install --no-deps --target {FOLDER} -r tests/apart.txt"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(message)
    return FOLDER / name
