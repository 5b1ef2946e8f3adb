from support.mosquitto import Mosquitto
from support.relay import Relay
from support.thingsboard import Platform
from tickgate.uplinks.thingsboard.uplink import ThingsBoard


def rig(folder, secret_file):
    with Mosquitto(folder) as broker, Platform(broker) as platform, Relay(broker.url) as relay:
        yield {
            "make": lambda: ThingsBoard(relay.url, token_file=secret_file),
            "server": relay.open,
            "received": lambda: [entry["values"] for entry in platform.entries()],
        }
