"""Spans. While tracing is off they do nothing, and the SDK is not imported."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from tickgate.observability._tracers import Tracers

__all__ = ["Span", "get_finished_spans", "start_span"]


class Span(Protocol):
    """What a span can do whether tracing is on or off. When on, it is OpenTelemetry's."""

    def set_attribute(self, key: str, value: Any) -> None: ...

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None) -> None: ...

    def is_recording(self) -> bool: ...


class _NoSpan:
    def set_attribute(self, key: str, value: Any) -> None:
        pass

    def add_event(self, name: str, attributes: Mapping[str, Any] | None = None) -> None:
        pass

    def is_recording(self) -> bool:
        return False


_NO_SPAN = nullcontext(_NoSpan())
_tracers: "Tracers | None" = None


def start_span(name: str, attributes: Mapping[str, Any] | None = None) -> AbstractContextManager[Span]:
    """A span around a block, as a child of the one that it is in. An exception marks it as failed."""
    return _NO_SPAN if _tracers is None else _tracers.sampling.start_as_current_span(name, attributes=attributes)


def get_finished_spans() -> "list[ReadableSpan]":
    """The newest spans that the "inmemory" provider keeps, in the order that they ended."""
    return [] if _tracers is None else list(_tracers.finished.spans.copy())
