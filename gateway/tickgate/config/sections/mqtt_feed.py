"""The `mqtt` source's keys."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import ClassVar, Literal

from tickgate.config.toml.placeholders import placeholder_fault
from tickgate.kit import Duration, OptionError, option
from tickgate.kit.drivers import RecordFeed
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.mqtt.topics import Template, escape
from tickgate.uplinks.mqtt.uplink import Mqtt

_SHARE = "$share/"
_MAX_TOPIC_CHARS = 1000
_DEFAULT_WINDOWS = {"5": 1000, "3.1.1": 20}  # Under 3.1.1 the broker decides, and this is Mosquitto's choice.


@dataclass
class MqttFeed(BrokerOptions, RecordFeed):
    """Other gateways' records, through an MQTT broker.

    A message is acknowledged once its records are delivered or on disk, and repeats are dropped by id.
    """

    topic: str = option("tickgate/+/+/#", help='a topic filter, or "$share/GROUP/FILTER"')
    group: str | None = option(None, help="hubs that name one group share the messages between them")
    client_id: str | None = option(None, help="names the session; default: the gateway's and source's names")
    session_expiry: Duration = option(
        30 * 86400.0, help="how long the broker keeps messages for an absent hub", min=1, max=3660 * 86400
    )
    receive_window: int | None = option(
        None, help="the most unacknowledged messages; default: 1000, or 20 under 3.1.1", min=1, max=65535
    )
    keep: int = option(100_000, help="how many ids it remembers", min=1, max=10_000_000)
    status_topic: str | Literal[False] = option(
        "tickgate/{gateway}", help='where the gateways say "online" and "offline"; false not to listen'
    )
    silent_after: Duration | Literal[False] | None = option(
        None, help="how long a gateway may send nothing; default: by its own pace; false for ever", min=1
    )
    max_gateways: int = option(10_000, help="how many gateways' health it follows", min=1, max=100_000)

    open_ended = True
    default_every_s: ClassVar[float | None] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.window = self.receive_window or _DEFAULT_WINDOWS[self.protocol]
        self.topic = self.topic.strip()
        group_key = "group"
        if self.topic.lower().startswith(_SHARE):
            named, _, self.topic = self.topic[len(_SHARE) :].partition("/")
            if self.group not in (None, named):
                raise OptionError("group", "topic names another group after $share/; keep one of them")
            self.group, group_key = named, "topic"
        if self.group is not None and (not _is_text(self.group) or set(self.group) & set("/+#")):
            raise OptionError(group_key, 'a group has a printable name with no /, + or #, such as "hubs"')
        if not _is_text(self.topic):
            raise OptionError("topic", f'a filter has 1 to {_MAX_TOPIC_CHARS} printable characters: "tickgate/#"')
        if fault := placeholder_fault("filter", self.topic, False):
            raise OptionError("topic", f"{fault}, or + for any level")
        levels = self.topic.split("/")
        if "#" in levels[:-1] or any(len(level) > 1 and set(level) & set("+#") for level in levels):
            raise OptionError("topic", '+ and # each stand for whole levels, and # comes last: "tickgate/+/air/#"')
        self.status_text = ""
        self.status_filter: str | None = None
        if self.status_topic is not False:
            self._place_statuses(Template("status_topic", self.status_topic, ["gateway"]))

    def _place_statuses(self, topic: Template) -> None:
        """They need a subscription of their own, unless `topic` brings them all. Every hub of a group gets them."""
        if topic.names != ["gateway"]:
            raise OptionError("status_topic", 'must have {gateway} once, as in "farm/{gateway}/status"; or be false')
        self.status_text = topic.text
        wanted = "/".join("+" if "{" in level else level for level in topic.text.split("/"))
        self.status_filter = None if self.group is None and matches(self.topic, wanted) else wanted

    @property
    def topic_filter(self) -> str:
        return self.topic if self.group is None else f"{_SHARE}{self.group}/{self.topic}"

    def session_name(self, gateway: str, source: str) -> str:
        return self.client_id or f"tickgate-{escape(gateway)}-{escape(source)}"

    def would_hear(self, uplink: object) -> bool:
        """Whether the uplink can publish, on this broker, to a topic that the filter matches."""
        if not isinstance(uplink, Mqtt) or str(uplink.address) != str(self.address):
            return False
        if (uplink.url_file, uplink.url_env) != (self.url_file, self.url_env):
            return False
        return any(_can_match(self.topic, form) for form in (uplink.topics.text, uplink.topics.streamless_text))

    def field_name(self, written: str) -> str:
        return written.strip()


def matches(topic_filter: str, topic: str) -> bool:
    return _can_match(topic_filter, topic.replace("{", "%7B"))


def _can_match(topic_filter: str, template: str) -> bool:
    for wanted, level in zip_longest(topic_filter.split("/"), template.split("/")):
        if wanted == "#":
            return True
        if wanted is None or level is None or (wanted not in ("+", level) and "{" not in level):
            return False
    return True


def _is_text(text: str) -> bool:
    return text.isprintable() and 0 < len(text) <= _MAX_TOPIC_CHARS
