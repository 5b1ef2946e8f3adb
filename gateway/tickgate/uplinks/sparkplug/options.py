"""The keys of a `sparkplug` sink."""

from dataclasses import dataclass
from typing import Literal

from tickgate.kit.options import OptionError, option
from tickgate.net.mqtt.options import PublisherOptions
from tickgate.uplinks.flat_values import STATS_HELP, USUAL_TERMS, Term

_MAX_ID_CHARACTERS = 200


@dataclass
class SparkplugOptions(PublisherOptions):
    group: str = option("tickgate", help="the Sparkplug group ID")
    node: str | None = option(None, help="the edge node ID; default: the gateway's name")
    primary_host: str | None = option(None, help="a host application's ID; records wait while it is not online")
    confirm: Literal["echo", "ack", "ping"] = option("echo", help="how to know that the broker has a message")
    stats: list[Term] = option(USUAL_TERMS, help=STATS_HELP)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in "group", "node", "primary_host":
            _check_id(key, getattr(self, key))

    def warnings(self) -> dict[str, str]:
        warnings = super().warnings()
        if self.confirm != "ack":
            warnings.pop("protocol", None)
        if self.confirm == "ping":
            warnings["confirm"] = 'with "ping", a denied publish looks delivered and is lost; use "echo" if you can'
        return warnings


def _check_id(key: str, text: str | None) -> None:
    if text is None:
        return
    if not (0 < len(text) <= _MAX_ID_CHARACTERS and text.isprintable() and text == text.strip()):
        raise OptionError(key, f"must be 1 to {_MAX_ID_CHARACTERS} printable characters, with no space at either end")
    if reserved := [each for each in text if each in "+/#"]:
        raise OptionError(key, f'a Sparkplug ID cannot have "{reserved[0]}"; take it out')
    if (key, text) == ("group", "STATE"):
        raise OptionError(key, "is the level that hosts publish their state under; choose another")
