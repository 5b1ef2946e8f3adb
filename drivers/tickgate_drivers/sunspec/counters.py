"""Energy counters that a device gets wrong for a while. Whoever adds them up would count their return as a yield."""

from collections import Counter

_PROOFS = 3


class Counters:
    def __init__(self) -> None:
        self._trusted: dict[str, float] = {}
        self._latest: dict[str, float] = {}
        self._proofs: Counter[str] = Counter()

    def believe(self, name: str, value: float, is_producing: bool) -> bool:
        """A fall is believed once it has lasted while the device was at work."""
        has_risen, self._latest[name] = value > self._latest.get(name, value), value
        if value < self._trusted.get(name, value):
            self._proofs[name] += has_risen or is_producing
            if self._proofs[name] < _PROOFS:
                return False
        self._trusted[name] = value
        del self._proofs[name]
        return True
