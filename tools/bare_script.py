"""The benchmarks' baseline: the gateway's libraries, and serial → MQTT with no graph, spool or reconnection.

Usage: bare_script.py SERIAL_PORT BROKER_PORT
"""

import importlib
import json
import sys
import time

import serial
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

# structlog imports rich wherever it is installed, which would pad the baseline in the gateway's favour.
sys.modules["rich"] = None  # type: ignore[assignment]
for library in ("click", "structlog", "smbus2", "usb.core", "sqlite3", "tomllib"):
    importlib.import_module(library)

client = Client(CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", int(sys.argv[2]))
client.loop_start()
port = serial.Serial(sys.argv[1], 115200)
unfinished = b""
while True:
    *lines, unfinished = (unfinished + port.read(port.in_waiting or 1)).split(b"\n")
    for line in lines:
        values = {key: float(value) for key, value in (pair.split("=") for pair in line.decode().split(","))}
        client.publish("tickgate/bench/rig", json.dumps({"time": time.time(), "values": values}), qos=1)
