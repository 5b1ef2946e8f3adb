"""Building fleet sources, and telling each what lies after it."""

from tickgate.buses.machine import Machine
from tickgate.core import Node
from tickgate.fleet.downstream import Downstream
from tickgate.fleet.feed import BrokerFeed
from tickgate.fleet.options import MqttFeed
from tickgate.fleet.source import FleetSource
from tickgate.kit.drivers import RecordFeed
from tickgate.service.assembly import Assembly
from tickgate.service.checkpoints import Checkpoints
from tickgate.sources.source import SourceSettings
from tickgate.spool.disk import Disk
from tickgate.state.graph_state import after_durable
from tickgate.uplinks.sink import Sink


def fleet_source(settings: SourceSettings, options: RecordFeed, machine: Machine) -> FleetSource:
    assert isinstance(options, MqttFeed)
    real = BrokerFeed(options, settings.gateway, settings.name, machine.worker(f'source "{settings.name}"'))
    return FleetSource(settings, machine.clock, options, machine.feed(settings.name, real))


def connect_fleets(parts: Assembly, checkpoints: Checkpoints, disk: Disk, commit_every_s: float) -> None:
    links = [(edge.source, edge.target) for edge in parts.graph.edges if edge.target_port.name != "ctl"]
    for source in parts.sources:
        if isinstance(source, FleetSource):
            reached: set[Node] = after_durable([source], links, 0.0) - {source}
            sinks = [sink for sink in parts.sinks if sink in reached]
            only_sinks = all(isinstance(node, Sink) and node.settings.every_s is None for node in reached)
            source.downstream = Downstream(sinks, only_sinks, disk, checkpoints.save_now, commit_every_s)
            checkpoints.always_saved += [sink.backlog for sink in sinks]
