"""The benchmarks' baseline: the gateway's libraries, and serial → MQTT with no graph, spool or reconnection.

Usage: bare_script.py SERIAL_PORT BROKER_PORT [batch]
"""

import importlib
import json
import sys
import time

import serial
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

for library in ("click", "structlog", "smbus2", "usb.core", "sqlite3", "tomllib"):
    importlib.import_module(library)

client = Client(CallbackAPIVersion.VERSION2)
client.connect("127.0.0.1", int(sys.argv[2]))
client.loop_start()
port = serial.Serial(sys.argv[1], 115200)
is_batched, batch, unfinished, sent_at = "batch" in sys.argv[3:], [], b"", 0.0
while True:
    *lines, unfinished = (unfinished + port.read(port.in_waiting or 1)).split(b"\n")
    for line in lines:
        values = {key: float(value) for key, value in (pair.split("=") for pair in line.decode().split(","))}
        if is_batched:
            batch.append({"time": time.time(), "values": values})
        else:
            client.publish("bench/rig", json.dumps({"time": time.time(), "values": values}), qos=1)
    if batch and time.monotonic() - sent_at >= 0.1:
        client.publish("bench/rig", json.dumps(batch), qos=1)
        batch, sent_at = [], time.monotonic()
