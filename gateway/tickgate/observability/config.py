"""Setting up logs, metrics and traces."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tickgate.core.scheduler import observe_schedulers
from tickgate.observability import logging, metrics, tracing

if TYPE_CHECKING:
    from opentelemetry.sdk.metrics.export import MetricReader

__all__ = ["ObservabilityConfig", "configure_observability"]

_LEVELS = ("DEBUG", "INFO", "WARNING", "WARN", "ERROR")
_PROVIDERS = ("inmemory", "opentelemetry", "noop")


@dataclass(frozen=True)
class ObservabilityConfig:
    log_level: str = "INFO"
    log_json: bool | None = None
    """None: key=value on a terminal, JSON otherwise."""

    metrics_enabled: bool = False
    metrics_namespace: str = "tickgate"
    """Starts every metric's name."""

    tracing_enabled: bool = False
    tracing_provider: str = "inmemory"
    """Or "opentelemetry", the program's global provider, which samples and exports as it is set to; or "noop"."""

    tracing_sample_rate: float = 1.0
    """The share of traces that "inmemory" keeps."""

    metric_readers: "Sequence[MetricReader]" = ()
    """OpenTelemetry readers, to export the metrics."""

    resource: Mapping[str, str] = field(default_factory=dict)
    """OpenTelemetry's attributes of the program, such as "service.name"."""

    def __post_init__(self) -> None:
        if self.log_level.upper() not in _LEVELS:
            raise ValueError(f"log_level is one of {', '.join(_LEVELS)}; not {self.log_level!r}")
        if self.tracing_provider.lower() not in _PROVIDERS:
            raise ValueError(f"tracing_provider is one of {', '.join(_PROVIDERS)}; not {self.tracing_provider!r}")
        if not 0 <= self.tracing_sample_rate <= 1:
            raise ValueError(f"tracing_sample_rate is from 0 to 1, not {self.tracing_sample_rate}")
        if not re.fullmatch(r"([A-Za-z][A-Za-z0-9_.-]{0,63})?", self.metrics_namespace):
            raise ValueError("metrics_namespace is a letter, then up to 63 letters, digits, dots, _ and -")


def configure_observability(config: ObservabilityConfig) -> None:
    """Calling it again starts afresh: the program's own metrics and the kept spans are forgotten."""
    logging._configure(config.log_level, config.log_json)
    resource = {"service.name": config.metrics_namespace or "tickgate", **config.resource}

    facade = metrics.get_metrics()
    if facade._meters is not None:
        facade._meters.close()
    facade._meters = None
    if config.metrics_enabled:
        from tickgate.observability._meters import Meters

        facade._meters = Meters(config.metrics_namespace, resource, config.metric_readers)
    observe_schedulers(facade._meters.watch if facade._meters else None)

    tracing._tracers = None
    provider = config.tracing_provider.lower()
    if config.tracing_enabled and provider != "noop":
        from tickgate.observability._tracers import Tracers

        tracing._tracers = Tracers(provider == "inmemory", config.tracing_sample_rate, resource)
