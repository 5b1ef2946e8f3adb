"""`--wire`: printing what each uplink says that it would send."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from tickgate.config.plan import GraphPlan
from tickgate.kit.uplinks import Outcome, Rejected, Uplink
from tickgate.readings import Record
from tickgate.uplinks.stdout.uplink import Stdout

_NOT_ASCII = re.compile(r"[^ -~]")
_BINARY = re.compile(r"[\0-\x08]")


class _Wire(Stdout):
    """It batches as the real uplink would."""

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink

    @property
    def max_batch_records(self) -> int:
        return self._uplink.max_batch_records

    @property
    def flush_interval_s(self) -> float:
        return self._uplink.flush_interval_s

    async def send(self, records: Sequence[Record]) -> Outcome:
        try:
            messages = self._uplink.wire(records, self._context)
        except (ValueError, OverflowError) as error:
            return Rejected(str(error))
        if messages is None:
            messages = [{"record": record.to_json().encode()} for record in records]
        return await self._print([_line({"sink": self._context.sink, **message}) for message in messages])


def with_wire_uplinks(plan: GraphPlan) -> GraphPlan:
    return replace(plan, sinks=[replace(sink, uplink=_Wire(sink.uplink)) for sink in plan.sinks])


def _line(message: Mapping[str, object]) -> bytes:
    """A device's text is readable in it, but cannot steer a terminal."""
    text = json.dumps(message, ensure_ascii=False, separators=(",", ":"), default=_readable)
    return (
        _NOT_ASCII.sub(lambda char: char[0] if char[0].isprintable() else json.dumps(char[0])[1:-1], text) + "\n"
    ).encode()


def _readable(data: object) -> object:
    if not isinstance(data, bytes):
        return str(data)
    with suppress(ValueError):
        if not _BINARY.search(text := data.decode()):
            with suppress(ValueError):
                return json.loads(text) if text.startswith(("{", "[")) else text
            return text
    return {"base64": b64encode(data).decode()}
