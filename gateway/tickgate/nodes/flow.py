"""What the built-in nodes share: books that account for every message, and the routing of CONTROL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, TypeVar

from tickgate.core import Message, MessageType, OutboxFull, Port
from tickgate.nodes.audited import NODE_RAISED, AuditedNode
from tickgate.nodes.commands import Command, parse_command
from tickgate.nodes.options import MAX_NODE_KEYS
from tickgate.readings import Record

T = TypeVar("T")

MAX_KEYS = MAX_NODE_KEYS


@dataclass
class MessageCounts:
    """received + created = sent + merged + replaced + filtered + dropped + what the node holds."""

    received: int = 0
    created: int = 0  # A window's result, an alarm's event, a copy for a second output, or what a restart restored.
    sent: int = 0
    merged: int = 0
    replaced: int = 0
    filtered: int = 0
    dropped: int = 0


class FlowNode(AuditedNode, ABC):
    """`_handle_data` must put each message in one column of the books, or hold it. If it raises, it must have done
    neither: the message is then counted as dropped. A drill also counts the readings in each: see `AuditedNode`."""

    def __init__(self, name: str, inputs: Iterable[Port], outputs: Iterable[Port]) -> None:
        super().__init__(name, inputs, outputs, tick_period_s=inf)
        self.books = MessageCounts()

    def held(self) -> int:
        """How many messages the node has yet to send."""
        return 0

    def is_balanced(self) -> bool:
        books = self.books
        gone = books.sent + books.merged + books.replaced + books.filtered + books.dropped
        return books.received + books.created == gone + self.held()

    def obey(self, command: Command) -> None:
        raise ValueError(f'node "{self.name}" cannot "{command}"')

    @abstractmethod
    def _handle_data(self, port: str, msg: Message) -> None: ...

    def _handle_message(self, port: str, msg: Message) -> None:
        if msg.type is MessageType.CONTROL:
            self.obey(parse_command(msg.payload))
            return
        self.books.received += 1
        try:
            if msg.type is MessageType.DATA:
                self._handle_data(port, msg)
            else:
                self._handle_error(port, msg)
        except Exception:
            self.books.dropped += 1
            raise

    def _handle_error(self, port: str, msg: Message) -> None:
        """An ERROR message passes through to the first output."""
        self._send(msg, self.outputs[0].name)

    def _send(self, msg: Message, port: str = "out") -> None:
        """Pass on a message that was received, or one that stands in for it."""
        try:
            self.emit(port, msg)
        except Exception as error:
            if not isinstance(error, OutboxFull):  # The full edge reports that itself.
                self.report_dropped(msg.payload, NODE_RAISED)
            raise
        self.books.sent += 1

    def _filter_out(self, msg: Message) -> None:
        self.books.filtered += 1
        self.report_filtered(msg.payload)

    def _drop_message(self, msg: Message, reason: str) -> None:
        self.books.dropped += 1
        self.report_dropped(msg.payload, reason)

    def _apply_function(self, fn: Callable[[], T], used: Sequence[Any]) -> T:
        """Call a user's function, which uses up some payloads. They are reported first, since it may change them."""
        if not self._runner.observers:
            return fn()
        for payload in used:
            self._report_rewritten(used=payload)
        try:
            return fn()
        except Exception:
            for payload in used:  # They were lost, not used.
                self._report_rewritten(made=payload)
                self.report_dropped(payload, NODE_RAISED)
            raise

    def _create(self, payload: Any, port: str = "out") -> None:
        """Send what no one received message stands behind. An event overtakes."""
        self._send(Message(MessageType.DATA, payload, urgent=isinstance(payload, Record) and payload.is_event), port)
        self.books.created += 1
