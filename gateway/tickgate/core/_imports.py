"""Keeping a library from importing what it will not use here."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType


@contextmanager
def leaving_out(name: str, *, is_optional: bool) -> Iterator[None]:
    """In the block, an optional module seems not to be installed, and any other is empty."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = None if is_optional else ModuleType(name)  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
