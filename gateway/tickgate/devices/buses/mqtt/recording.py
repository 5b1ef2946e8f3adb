"""Recording and replaying a source's messages: each is its topic, a tab, its payload and a line end."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tickgate.devices.buses.mqtt.link import Topics
from tickgate.devices.buses.recording import NOTHING, Reader, Recordable, Writer
from tickgate.devices.buses.registry import Substitutes


class RecordableMqtt(Recordable):
    requests = {"connect": NOTHING}

    def recording_ports(self, writer: Writer) -> Substitutes:
        return {Topics: partial(_RecordingTopics, writer)}

    def replay_ports(self, reader: Reader) -> Substitutes:
        return {Topics: partial(_ReplayTopics, reader)}


class _RecordingTopics(Topics):
    def __init__(self, writer: Writer, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._writer = writer

    async def open(self, on_frame: Callable[[bytes], None], on_lost: Callable[[str], None]) -> None:
        def hear(frame: bytes) -> None:
            self._writer.note("rx", got=frame + b"\n")
            if not self._writer.is_full:
                on_frame(frame)

        def lose(reason: str) -> None:
            self._writer.note("lost", got=reason)
            on_lost(reason)

        await self._writer.request("connect", "", partial(super().open, hear, lose))


class _ReplayTopics(Topics):
    def __init__(self, reader: Reader, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._reader = reader

    async def open(self, on_frame: Callable[[bytes], None], on_lost: Callable[[str], None]) -> None:
        self._reader.on_unasked = lambda op, got: on_lost(got) if op == "lost" else on_frame(got.removesuffix(b"\n"))
        await self._reader.request("connect", "")
