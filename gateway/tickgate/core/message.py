"""The envelope around a payload."""

import os
from collections.abc import Mapping
from enum import StrEnum
from time import time
from typing import Any


class MessageType(StrEnum):
    DATA = "DATA"
    CONTROL = "CONTROL"
    ERROR = "ERROR"


class Message:
    """CONTROL overtakes everything; ERROR and `urgent` data overtake other data. Edges share a message: never
    change one that was emitted. Its headers and trace id are made when first asked for."""

    __slots__ = ("_created", "_headers", "payload", "type", "urgent")

    def __init__(
        self, type: MessageType, payload: Any = None, headers: Mapping[str, Any] | None = None, urgent: bool = False
    ) -> None:
        self.type = type
        self.payload = payload
        self.urgent = urgent
        self._headers = None if headers is None else dict(headers)
        self._created = time()

    @property
    def headers(self) -> dict[str, Any]:
        if self._headers is None:
            self._headers = {}
        if "trace_id" not in self._headers:
            self._headers["trace_id"] = _new_trace_id()
        self._headers.setdefault("timestamp", self._created)
        return self._headers

    def get_trace_id(self) -> str:
        return str(self.headers["trace_id"])

    def get_timestamp(self) -> float:
        return float(self._headers.get("timestamp", self._created)) if self._headers else self._created

    def is_data(self) -> bool:
        return self.type is MessageType.DATA

    def is_control(self) -> bool:
        return self.type is MessageType.CONTROL

    def is_error(self) -> bool:
        return self.type is MessageType.ERROR

    def with_headers(self, **headers: Any) -> "Message":
        return Message(self.type, self.payload, self.headers | headers, self.urgent)

    def with_payload(self, payload: Any) -> "Message":
        """Another payload in the same envelope. The two share their headers, and so a trace id made later."""
        if self._headers is None:
            self._headers = {}
        message = Message(self.type, payload, None, self.urgent)
        message._headers = self._headers
        message._created = self._created
        return message

    def __repr__(self) -> str:
        return f"Message({self.type.name}, {self.payload!r})"


def _new_trace_id() -> str:
    from uuid import UUID  # Most programs never ask for one.

    return str(UUID(bytes=os.urandom(16), version=4))
