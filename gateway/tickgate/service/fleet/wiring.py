"""Building fleet sources, and telling each what lies after it."""

from typing import cast

from tickgate.config.sections.mqtt_feed import MqttFeed
from tickgate.core import Node, Subgraph
from tickgate.delivery.checkpoints.checkpointer import Checkpoints
from tickgate.delivery.checkpoints.graph_state import after_durable
from tickgate.delivery.sink import Sink
from tickgate.devices.buses.network.hardware import Feeds
from tickgate.devices.machine import Machine
from tickgate.devices.sources.settings import SourceSettings
from tickgate.kit import Driver
from tickgate.service.fleet.downstream import MAX_UNSAFE_RECORDS, FleetOutputs
from tickgate.service.fleet.feed import BrokerFeed
from tickgate.service.fleet.source import FleetSource


def fleet_source(settings: SourceSettings, driver: Driver, machine: Machine) -> FleetSource:
    options = cast(MqttFeed, driver)
    real = BrokerFeed(options, settings.gateway, settings.name, machine.worker(f'source "{settings.name}"'))
    return FleetSource(settings, machine.clock, options, machine.hardware(Feeds).feed(settings.name, real))


def connect_fleets(graph: Subgraph, checkpoints: Checkpoints, commit_every_s: float) -> None:
    links = [(edge.source, edge.target) for edge in graph.edges if edge.target_port.name != "ctl"]
    for source in graph.all_nodes():
        if isinstance(source, FleetSource):
            reached: set[Node] = after_durable([source], links, 0.0) - {source}
            sinks = [node for node in graph.all_nodes() if isinstance(node, Sink) and node in reached]
            only_sinks = all(isinstance(node, Sink) and node.settings.every_s is None for node in reached)
            source.downstream = FleetOutputs(
                sinks, only_sinks, checkpoints.save_now, commit_every_s, checkpoints.save_soon
            )
            checkpoints.always_save(sink.backlog for sink in sinks)
            for sink in sinks:  # It takes turns at the disk with the checkpoints, and must read as much as one stores.
                sink.backlog.load_records, sink.backlog.just_stored = MAX_UNSAFE_RECORDS, {}
