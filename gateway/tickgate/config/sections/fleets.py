"""Checking the sources that take other gateways' records."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from tickgate.config.plan import SinkPlan, SourcePlan, Streams
from tickgate.config.toml.locate import KeyPath
from tickgate.config.toml.problems import Problems, quote

if TYPE_CHECKING:
    from tickgate.config.sections.mqtt_feed import MqttFeed

DEVICE_KEYS = ("sleeps", "every", "timeout", "fields", "replay")


def refuse_device_keys(problems: Problems, path: KeyPath, table: Mapping[str, Any]) -> bool:
    """Whether the table has any."""
    unfit = [key for key in DEVICE_KEYS if key in table]
    for key in unfit:
        problems.error((*path, key), "this source passes records on as they come; remove the key, or use a node")
    return bool(unfit)


def check_fleets(
    problems: Problems, sources: Iterable[SourcePlan], sinks: Iterable[SinkPlan], streams: Streams
) -> None:
    sessions: dict[tuple[str, str], str] = {}
    for source in (each for each in sources if each.is_feed):
        feed, path = cast("MqttFeed", source.driver), ("source", source.name)
        for key, warning in feed.warnings().items():
            problems.warn((*path, key), warning)
        other = sessions.setdefault((str(feed.address), feed.client_id or f"/{source.name}"), source.name)
        if other != source.name:
            problems.error((*path, "client_id"), f"source {quote(other)} has it too; each needs a session of its own")
        for sink in sinks:
            fed = any(name == source.name for name, _ in streams[sink.name])
            if fed and feed.would_hear(sink.uplink):
                cause = f"source {quote(source.name)} subscribes to what this sink publishes"
                fix = "Give the sink another broker or topic"
                if feed.group is None:
                    problems.warn(("sink", sink.name), f"{cause}. It skips its own records, not another hub's. {fix}")
                else:
                    problems.error(("sink", sink.name), f"{cause}, so the hubs would feed each other. {fix}")
