"""Setting up logs, once, at the start of a program."""

from dataclasses import dataclass

from tickgate.observability import logging


@dataclass(frozen=True)
class ObservabilityConfig:
    log_level: str = "INFO"
    log_json: bool | None = None
    """None: key=value on a terminal, JSON otherwise."""


def configure_observability(config: ObservabilityConfig) -> None:
    logging._configure(config.log_level, config.log_json)
