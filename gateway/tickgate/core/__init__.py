"""The graph runtime: nodes joined by bounded edges, run by one synchronous scheduler. Standard library only."""

from tickgate.core.clock import Clock, ManualClock
from tickgate.core.edge import Edge, OutboxFull
from tickgate.core.message import Message, MessageType
from tickgate.core.node import Node
from tickgate.core.policies import BackpressureStrategy, PutResult, RetryPolicy, Routable, RoutingPolicy
from tickgate.core.ports import Port, PortDirection, PortSpec
from tickgate.core.scheduler import Scheduler, SchedulerConfig
from tickgate.core.subgraph import Subgraph, ValidationIssue, WiringError

__all__ = [
    "BackpressureStrategy",
    "Clock",
    "Edge",
    "ManualClock",
    "Message",
    "MessageType",
    "Node",
    "OutboxFull",
    "Port",
    "PortDirection",
    "PortSpec",
    "PutResult",
    "RetryPolicy",
    "Routable",
    "RoutingPolicy",
    "Scheduler",
    "SchedulerConfig",
    "Subgraph",
    "ValidationIssue",
    "WiringError",
]
