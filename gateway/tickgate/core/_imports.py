"""Keeping a library from importing what it will not use here."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    def __getattr__(self, attribute: str) -> Any:
        if sys.modules.get(self.__name__) is self:  # The import machinery is asking.
            raise AttributeError(attribute)
        return getattr(import_module(self.__name__), attribute)


def leaving_out(name: str, *, is_optional: bool) -> AbstractContextManager[None]:
    """In the block, an optional module seems not to be installed. Any other is loaded only when it is first used."""
    return standing_in(name, None if is_optional else _Deferred(name))


@contextmanager
def standing_in(name: str, module: ModuleType | None) -> Iterator[None]:
    """In the block, an import of `name` gives `module`, unless the real one is already loaded."""
    if name in sys.modules:
        yield
        return
    sys.modules[name] = module  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules[name]
