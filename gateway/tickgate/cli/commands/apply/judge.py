"""Whether a new graph has made anything worse, from the status before it and the statuses since. It does no I/O."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

Status = Mapping[str, Any]
Part = tuple[str, str]  # Its kind and name, as in a problem.

GIVE_UP_S = 30.0  # A fault that lasts so long ends the watch early.

_NO_SERVER = ("file", "history", "prometheus", "stdout")
_NOT_THE_GRAPHS = ("clock", "fleet", "graph")  # The time service, other gateways, and the files on the disk.


class Trouble(NamedTuple):
    is_down: bool
    text: str


class Judge:
    def __init__(
        self, before: Status, changes: Mapping[str, list[str]], ignored: Collection[str], idle: Collection[str]
    ) -> None:
        """`idle` names the sinks that may have nothing to send for days."""
        self._before, self._first, self._status = _troubles(before), before, before
        self._touched, self._idle = {*changes["added"], *changes["changed"]}, idle
        unknown = {name for (_, name), part in _parts(before).items() if part["state"] == "starting"} - self._touched
        self._excused = {*ignored, *changes["removed"], *unknown}
        self._worse: dict[Part, Trouble] = {}
        self._since_s: dict[Part, float] = {}
        self._spells: Counter[Part] = Counter()
        self._elapsed_s = 0.0

    def see(self, status: Status, elapsed_s: float) -> None:
        self._status, self._elapsed_s = status, elapsed_s
        worse = {part: trouble for part, trouble in _troubles(status).items() if self._is_worse(part, trouble)}
        self._spells.update(worse.keys() - self._since_s.keys())
        self._since_s = {part: self._since_s.get(part, elapsed_s) for part in worse}
        self._worse |= worse

    @property
    def has_failed(self) -> bool:
        """Whether there is no need to watch on."""
        return any(self._elapsed_s - since_s >= GIVE_UP_S for since_s in self._since_s.values())

    def faults(self) -> list[str]:
        """One passing fault is forgiven, as a part may stumble when it is replaced."""
        return [
            trouble.text if part in self._since_s else f"{trouble.text} (it failed {self._spells[part]} times)"
            for part, trouble in self._worse.items()
            if part in self._since_s or self._spells[part] > 1
        ]

    def awaited(self) -> list[Part]:
        """The new and changed parts that have yet to show that they work."""
        return [part for part in self._unproven() if part[1] not in self._idle]

    def never_up(self) -> list[str]:
        """A sink is not among them, since it may only have had nothing to send."""
        faults = (self._why_not_up(part, _parts(self._status)[part]) for part in self.awaited() if part[0] != "sink")
        return [fault for fault in faults if fault]

    def untried(self) -> list[str]:
        """The parts that the watch says nothing of."""
        slow = [
            name
            for name, source in self._status["sources"].items()
            if source["state"] == "up" and (source["age_s"] or 0) > self._elapsed_s + 1
        ]
        return sorted({*slow, *(name for _, name in self._unproven())})

    def excused(self) -> list[str]:
        """The present problems that are not held against the new graph."""
        return [trouble.text for part, trouble in _troubles(self._status).items() if part not in self._since_s]

    def _why_not_up(self, part: Part, shown: Status) -> str | None:
        """A hub's source is up once it is subscribed, even to a topic on which nothing comes."""
        kind, name = part
        if not _is_unfed(part, shown):
            advice = f". If its device seldom speaks, give --ignore {name}" * (shown.get("driver") == "mqtt_json")
            return f'{kind} "{name}": it has not come up{advice}'
        age_s = self._first["sources"].get(name, {}).get("age_s")
        was_fed = age_s is not None and age_s < self._elapsed_s
        return f'{kind} "{name}": it was getting records, and none has come since the change' if was_fed else None

    def _is_worse(self, part: Part, trouble: Trouble) -> bool:
        if part[1] in self._excused:
            return False
        return part not in self._before or trouble.is_down > self._before[part].is_down

    def _unproven(self) -> list[Part]:
        return [
            part
            for part, shown in _parts(self._status).items()
            if part[1] in self._touched - self._excused and part not in self._before
            if (shown["state"] == "starting" and not shown.get("warming_up"))
            or _is_unfed(part, shown)
            or self._is_yet_to_deliver(part, shown)
        ]

    def _is_yet_to_deliver(self, part: Part, shown: Status) -> bool:
        """A server that takes a connection may still refuse the token or the records."""
        if part[0] != "sink" or shown["type"] in _NO_SERVER:
            return False
        return shown["delivered"] in (0, self._first["sinks"].get(part[1], {}).get("delivered"))


def _is_unfed(part: Part, shown: Status) -> bool:
    return part[0] == "source" and (shown.get("driver"), shown["state"], shown["age_s"]) == ("mqtt", "up", None)


def _parts(status: Status) -> dict[Part, Status]:
    return {(kind, name): shown for kind in ("source", "output", "sink") for name, shown in status[f"{kind}s"].items()}


def _troubles(status: Status) -> dict[Part, Trouble]:
    parts, found = _parts(status), {}
    for problem, text in reversed([*zip(status["problem_details"], status["problems"], strict=True)]):
        if problem["kind"] not in _NOT_THE_GRAPHS:
            part = problem["kind"], problem["name"]
            found[part] = Trouble(parts.get(part, {}).get("state") == "down", text)
    return found
