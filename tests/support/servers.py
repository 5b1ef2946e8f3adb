"""What every test that starts a real server needs."""

import os
import shutil
import socket
import time

import pytest


def require_program(name, package=None):
    """The program's path. Without it the test is skipped, except in CI, where a skip would go unseen."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        message = f"{name} is not installed. Run: sudo apt install {package or name}"
        if os.environ.get("CI") == "true":
            pytest.fail(message)
        pytest.skip(message)
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(predicate, timeout_s=20, what=""):
    """The predicate's first true result."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s for {what or predicate}")
        time.sleep(0.01)
    return result
