"""A source behind a broker. The broker can be there while the device is not, and may be told so."""

from typing import cast

from tickgate.core import Clock
from tickgate.devices.buses.links import StreamLink
from tickgate.devices.buses.mqtt.driver import MqttJson
from tickgate.devices.buses.mqtt.filters import from_frame
from tickgate.devices.sources.sensor_names import name_for
from tickgate.devices.sources.sensors import Sensor, Sensors
from tickgate.devices.sources.settings import SourceSettings
from tickgate.devices.sources.source import Source
from tickgate.devices.sources.streaming import StreamingSource
from tickgate.kit import BadFrame, Values
from tickgate.kit.drivers import MAX_SENSORS, SENSOR_ID
from tickgate.observability.health import Health, Problem
from tickgate.readings import Record

_SILENCE = ""  # In place of a topic. It sorts before any, since a topic says more.
_FIRST_MESSAGE_S = 900.0  # Three of Tasmota's turns. A mistyped topic should show while its owner is still there.
_IF_SILENT = "Check the device, its battery and its range."


class MqttSource(StreamingSource):
    def __init__(self, settings: SourceSettings, clock: Clock, link: StreamLink, driver: MqttJson) -> None:
        super().__init__(settings, clock, link, driver.decode)
        self.driver = driver
        fix = "raise `timeout`" if self.speaks_on_change else "set `on_change = true`"
        self.silence_fix = f"{_IF_SILENT} If it speaks only on change, {fix}."
        self._absences: dict[
            str, str
        ] = {}  # Why the device is missed, by the topic that says so. They outlast a broker.
        if driver._split_by:
            self.sensors = Devices(self, SENSOR_ID)

    @property
    def speaks_on_change(self) -> bool:
        return self.driver._speaks_on_change or super().speaks_on_change

    def on_open(self, if_silent: str = "") -> None:
        super().on_open()
        if self.was_missing:  # The broker is back, and the next message may be hours away.
            self.was_missing = False
            self._review()
        self.reopened_at = None  # Its silence is nothing new.

    def on_frames(self, frames: list[bytes | BadFrame], data: bytes = b"") -> None:
        """Neither a retained message nor an availability topic shows that the device still speaks."""
        frame = cast(bytes, frames[0])
        said = self.driver.availability_in(frame)
        if not said and not from_frame(frame)[2]:
            super().on_frames(frames, data)
            return
        if self.trace:
            self.trace("heard", data)
        if not said:
            self._decode(frame)  # It is counted as skipped.
        elif said[2] is not None:
            self.catch_up()
            self._note_availability(*said)

    def _note_availability(self, topic: str, device: str, is_offline: bool | None) -> None:
        topic = "".join(char if char.isprintable() else "?" for char in topic[:200])
        reason = f"it is offline, says {topic}. Check its power, and its link to the network."
        if device:
            cast(Devices, self.sensors).note_availability(device, reason if is_offline else "")
        elif is_offline:
            self._absences[topic] = reason
            self._review()
        elif self._absences.pop(topic, None):
            self._review()

    def _review(self) -> None:
        if self._absences:
            self._fail(self._absences[max(self._absences)])
            return
        if self.read_at is None:
            self.health.start_over()
        else:
            self.health.up()
        if not self.is_paused:
            self.freshness.resume(self._clock.monotonic())
        self._lead_sensors()

    def _make_record(self, values: Values, now_ns: int) -> Record | None:
        self._absences.clear()
        return super()._make_record(values, now_ns)

    async def _wait_to_retry(self, error: Exception, failures: int) -> None:
        if self.was_missing:  # After mere silence, a wait could only miss a message.
            await super()._wait_to_retry(error, failures)

    def _silence_s(self) -> float:
        is_unproven = self.read_at is None and self.settings.timeout_s == MqttJson.default_timeout_s
        return _FIRST_MESSAGE_S if is_unproven and not self.speaks_on_change else self.settings.timeout_s

    def _explain_silence(self) -> str:
        topics, span = " or ".join(self.driver.topic[:3]), f"{self._silence_s():g} s"
        fix = "Check `topic`, its capitals too, and that this user may read it." if not self.read_at else _IF_SILENT
        longer = "raise `timeout`" if self._silence_s() == self.settings.timeout_s else 'set `timeout`, as to "4h"'
        self._absences[_SILENCE] = f"no message on {topics} for {span}. {fix} If that is normal, {longer}."
        return self._absences[max(self._absences)]


class Device(Sensor):
    """One of many. While it is said to be offline, it has a health of its own."""

    def __init__(self, name: str, receiver: Source) -> None:
        super().__init__(name, receiver)
        self.silence_fix = receiver.silence_fix

    @property
    def speaks_on_change(self) -> bool:
        return self.receiver.speaks_on_change

    @property
    def is_offline(self) -> bool:
        return self.health is not self.receiver.health

    def problems(self, now: float) -> list[Problem]:
        if self.is_offline:
            return [] if self.is_paused or self.receiver.health.state == "down" else self.health.problems()
        return super().problems(now)


class Devices(Sensors):
    sensor_type = Device
    no_room = f"A source has at most {MAX_SENSORS} devices. Name yours in `devices`, or share them between sources."

    def __init__(self, receiver: MqttSource, field: str) -> None:
        super().__init__(receiver, field)
        self._wanted = {name_for(receiver.name, each): each for each in receiver.driver.devices}
        is_radio = any("rtl_433" in each for each in receiver.driver.topic)  # It hears the neighbours too.
        self._are_all_ours = bool(self._wanted) or (receiver.driver.splits_by_topic and not is_radio)
        self._absent: dict[str, Problem] = {}  # Of `devices`, those that are offline and were never heard.
        if receiver.speaks_on_change:
            self.patience_s = receiver.settings.timeout_s
        else:
            self.patience_s = max(self.patience_s, min(receiver.settings.timeout_s, MqttJson.default_timeout_s))

    def note_availability(self, device: str, reason: str) -> None:
        """A broker remembers devices that were thrown away long ago, so one that was never heard is passed over."""
        receiver = self._receiver
        name, now = name_for(receiver.name, device), receiver._clock.monotonic()
        self._absent.pop(name, None)
        if (sensor := self.by_name.get(name)) is None:
            if reason and name in self._wanted:
                self._absent[name] = Problem("source", receiver.name, f'device "{device}": {reason}', now)
        elif reason:
            if sensor.health is receiver.health:
                sensor.health = Health("source", name, receiver._clock)
            sensor.health.down(reason)
            sensor.freshness.interrupt(now)
        elif sensor.health is not receiver.health:
            sensor.health.up()
            sensor.health = receiver.health
            sensor.freshness.resume(now)

    def make_record(self, values: Values, now_ns: int, now: float) -> Record | None:
        self.note_availability(str(values.get(SENSOR_ID)), "")
        record = super().make_record(values, now_ns, now)
        if record is not None and self._are_all_ours:
            self.by_name[record.source].resident_until = float("inf")
        return record

    def problems(self, now: float) -> list[Problem]:
        receiver, problems = self._receiver, super().problems(now)
        if receiver.is_paused or receiver.health.state == "down":
            return problems
        problems += self._absent.values()
        due = receiver.freshness.expecting_since + receiver.settings.timeout_s
        unheard = [each for name, each in self._wanted.items() if name not in self.by_name and name not in self._absent]
        if unheard and now > due:
            names = ", ".join(f'"{each}"' for each in unheard[:6])
            text = f"it has not heard {names}. {_IF_SILENT} A new battery can give it a new id: correct `devices` then."
            problems.append(Problem("source", receiver.name, text, due))
        return problems
