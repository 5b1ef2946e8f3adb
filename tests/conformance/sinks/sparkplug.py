from support.mosquitto import Mosquitto, Subscriber
from support.relay import Relay
from support.sparkplug import Host, value_of
from tickgate.uplinks.sparkplug.uplink import Sparkplug


def rig(folder, secret_file):
    def values():
        return [{metric.name: value_of(metric)} for each in host.heard("DDATA") for metric in each.payload.metrics]

    with Mosquitto(folder) as broker, Subscriber(broker, "spBv1.0/#") as subscriber, Relay(broker.url) as relay:
        host = Host(subscriber.messages)
        yield {
            "make": lambda: Sparkplug(relay.url, username="shed", password_file=secret_file),
            "server": relay.open,
            "received": values,
            "state_folder": folder / "state",
        }
