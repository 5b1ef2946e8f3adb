"""Tracing while it is on."""

from collections import deque

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, ParentBasedTraceIdRatio, Sampler

MAX_SPANS = 2048

_LIMITS = SpanLimits(max_attribute_length=4096)


class FinishedSpans(SpanProcessor):
    def __init__(self) -> None:
        self.spans: deque[ReadableSpan] = deque(maxlen=MAX_SPANS)

    def on_end(self, span: ReadableSpan) -> None:
        self.spans.append(span)

    def take(self) -> list[ReadableSpan]:
        return [self.spans.popleft() for _ in range(len(self.spans))]


class Tracers:
    def __init__(self, in_memory: bool, sample_rate: float, resource: dict[str, str]) -> None:
        self.finished = FinishedSpans()
        self._resource = Resource(resource)
        self.sampling = (
            self._tracer(ParentBasedTraceIdRatio(sample_rate)) if in_memory else trace.get_tracer("tickgate")
        )
        # For a caller that samples by itself: asking the SDK costs more than a reading may.
        self.certain = self._tracer(ALWAYS_ON)

    def _tracer(self, sampler: Sampler) -> trace.Tracer:
        provider = TracerProvider(sampler, self._resource, shutdown_on_exit=False, span_limits=_LIMITS)
        provider.add_span_processor(self.finished)
        return provider.get_tracer("tickgate")
