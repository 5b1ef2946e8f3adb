"""What a CONTROL message can ask of a source or a window."""

from dataclasses import dataclass

from tickgate.core import Port, PortDirection
from tickgate.kit.quantities import format_duration, parse_duration

CONTROL_IN = Port("ctl", PortDirection.INPUT)

_MIN_EVERY_S, _MAX_EVERY_S = 0.001, 366 * 86400


class _Word:
    def __str__(self) -> str:
        return type(self).__name__.lower()


@dataclass(frozen=True)
class Pause(_Word):
    """A source stops making records."""


@dataclass(frozen=True)
class Resume(_Word):
    """A paused source goes on."""


@dataclass(frozen=True)
class Flush(_Word):
    """A window emits what it holds."""


@dataclass(frozen=True)
class Every:
    """A source takes a new interval."""

    seconds: float

    def __post_init__(self) -> None:
        if not _MIN_EVERY_S <= self.seconds <= _MAX_EVERY_S:
            raise ValueError("an interval is from 1ms to 366d")

    def __str__(self) -> str:
        return f"every {format_duration(self.seconds)}"


Command = Pause | Resume | Flush | Every

SOURCE_COMMANDS = Pause, Resume, Every

_WORDS: dict[str, Command] = {"pause": Pause(), "resume": Resume(), "flush": Flush()}


def parse_command(payload: object) -> Command:
    """A command, or its text: "pause", "resume", "flush" or "every 5s"."""
    if isinstance(payload, Command):
        return payload
    text = str(payload).strip().lower()
    if text.startswith("every"):
        return Every(parse_duration(text.removeprefix("every").lstrip(" =:")))
    if text not in _WORDS:
        raise ValueError('a command is "pause", "resume", "flush", or an interval such as "every 5s"')
    return _WORDS[text]
