"""Turns a device's labels into field names."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from tickgate.kit import MAX_FIELDS, BadFrame, Field

_MAX_NAME_CHARS = 64
_MAX_CACHED_NAMES = 2 * MAX_FIELDS
# Splits tempC and CO2Level, but not pH, eCO2 or kWh.
_WORD_START = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Za-z0-9])(?=[A-Z][a-z]{2})")


def _snake_case(label: str) -> str:
    spaced = _WORD_START.sub(" ", unicodedata.normalize("NFKD", label))
    letters = re.sub("[\u0300-\u036f]", "", spaced.casefold().replace("\u03bc", "u"))
    return "_".join(re.findall("[a-z0-9]+", letters))


def _without_word_breaks(name: str) -> str:
    return re.sub(r"(?<!\d)_|_(?!\d)", "", name)  # t1_1 is still not t11.


class Names:
    """A label that differs from a declared field only in case and word breaks takes that field's spelling."""

    def __init__(self, declared: Mapping[str, Field]) -> None:
        self._declared = declared
        self._spellings = {_without_word_breaks(_snake_case(name)): name for name in declared}
        self._cache: dict[str, str] = {}

    def of(self, label: str) -> str:
        name = self._cache.get(label)
        if name is None:
            name = self._convert(label)
            if len(self._cache) >= _MAX_CACHED_NAMES:
                self._cache.clear()
            self._cache[label] = name
        return name

    def of_all(self, labels: Iterable[str]) -> list[str]:
        """The names of one line's fields."""
        names: dict[str, None] = {}
        for name in map(self.of, labels):
            if name in names:
                raise BadFrame(f'"{name}" is named twice. Give each value a name of its own')
            if len(names) == MAX_FIELDS:
                raise BadFrame(f"more than {MAX_FIELDS} fields. Print fewer")
            names[name] = None
        return list(names)

    def kind(self, name: str) -> str | None:
        """The kind that the graph file declares, if any."""
        field = self._declared.get(name)
        return field.kind if field else None

    def _convert(self, label: str) -> str:
        if label in self._declared:
            return label
        if len(label) > 2 * _MAX_NAME_CHARS or len(name := _snake_case(label)) > _MAX_NAME_CHARS:
            raise BadFrame(f"the name {label[:20]!r}... has more than {_MAX_NAME_CHARS} characters. Shorten it")
        if not re.search("[a-z]", name):
            raise BadFrame(f"the name {label!r} has no letter from a to z. Rename it")
        return name if name in self._declared else self._spellings.get(_without_word_breaks(name), name)
