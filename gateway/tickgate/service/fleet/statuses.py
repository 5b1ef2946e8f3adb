"""The "online" and "offline" that each gateway's MQTT sink keeps at the broker."""

import re
from urllib.parse import unquote

from tickgate.config.sections.mqtt_feed import MqttFeed, matches
from tickgate.net.mqtt.subscription import Delivery
from tickgate.service.fleet.member import Link
from tickgate.service.fleet.report import known_notes
from tickgate.service.fleet.roster import Roster

_LINKS: dict[bytes, Link] = {b"online": "online", b"offline": "offline", b"": "unknown"}


class Statuses:
    def __init__(self, options: MqttFeed, roster: Roster, hub: str) -> None:
        self._options, self._roster, self._hub = options, roster, hub
        before, _, after = options.status_text.partition("{gateway}")
        self._topic = re.compile(f"{re.escape(before)}([^/]+){re.escape(after)}")

    def take(self, delivery: Delivery) -> bool:
        """Whether it is a status, or anything else that came only because the hub listens for them."""
        options = self._options
        if not options.status_text:
            return False
        if (link := _LINKS.get(delivery.payload[:8])) and (found := self._topic.fullmatch(delivery.topic)):
            notes = dict(delivery.notes)
            link = "stopped" if link == "offline" and "stopped" in notes else link
            name = unquote(found[1])
            is_ours = name != self._hub and matches(options.topic, f"tickgate/{found[1]}/any")
            self._roster.hear_status(name, link, known_notes(notes), is_replayed=delivery.retained, is_ours=is_ours)
            return True
        if delivery.packet_id or options.status_filter is None:  # That subscription has QoS 0.
            return False
        return matches(options.status_filter, delivery.topic) and not matches(options.topic, delivery.topic)
