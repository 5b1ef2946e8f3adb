"""All that `nmea` reads beyond positions."""

from collections.abc import Callable, Mapping

from tickgate.kit import BadFrame, Field
from tickgate_drivers.nmea import instruments, tags, transducers

FIELDS = instruments.FIELDS | transducers.FIELDS | tags.FIELDS


class Marine:
    def __init__(self, declared: Mapping[str, Field], skip: Callable[[str, str | bytes, str], None]) -> None:
        self._skip = skip
        self._transducers = transducers.Transducers(declared, skip)

    def values_of(self, kind: str, cells: list[str]) -> dict[str, float]:
        return self._transducers.values_of(cells) if kind == "XDR" else instruments.values_of(kind, cells)

    def tags_of(self, blocks: bytes) -> dict[str, str]:
        try:
            return tags.values_of(blocks)
        except BadFrame as fault:  # The sentence has a checksum of its own.
            self._skip("tag block", blocks, str(fault))
            return {}
