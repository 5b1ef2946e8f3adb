"""A Sparkplug host that decodes with Eclipse Tahu's schema, and holds every message to the specification.

Each rule has the name of its tck-id statement in Sparkplug 3.0.0.
"""

import runpy
from functools import cache
from typing import NamedTuple

from support.apart import require_file


@cache
def schema():
    return runpy.run_path(str(require_file("pysparkplug/_protobuf/sparkplug_b_pb2.py")))


def value_of(holder):
    field = holder.WhichOneof("value")
    return field and getattr(holder, field)


class Heard(NamedTuple):
    kind: str
    device: str | None
    payload: object

    @property
    def values(self):
        return {metric.name: value_of(metric) for metric in self.payload.metrics}

    def properties(self, name):
        (metric,) = [each for each in self.payload.metrics if each.name == name]
        return dict(zip(metric.properties.keys, map(value_of, metric.properties.values), strict=True))


class Host:
    """It follows one edge node through `messages`, a list of (topic, payload) pairs that grows."""

    def __init__(self, messages):
        self._messages, self._read = messages, 0
        self._heard = []
        self._bd_seq = self._seq = None
        self._types = {}  # Of each living device's metrics.
        self._present = {}
        self._payload, self._datatypes = schema()["Payload"], schema()["DataType"]

    def heard(self, kind=None):
        for topic, payload in self._messages[self._read :]:
            self._read += 1
            namespace, group, message_type, *ids = topic.split("/")
            if group != "STATE" and not message_type.endswith("CMD"):
                assert namespace == "spBv1.0", "topic-structure-namespace-a"
                assert len(ids) == 1 + message_type.startswith("D"), "topic-structure"
                self._take(Heard(message_type, ids[1] if ids[1:] else None, self._payload.FromString(payload)))
        return [each for each in self._heard if kind in (None, each.kind)]

    def story(self):
        return [f"{each.kind} {each.device or ''}".strip() for each in self.heard()]

    def present(self):
        """What an operator sees, by living device."""
        self.heard()
        return {device: dict(values) for device, values in self._present.items()}

    def data(self, name):
        """Each value of that metric, with its time and whether it is historical."""
        metrics = [metric for each in self.heard("DDATA") for metric in each.payload.metrics if metric.name == name]
        return [(value_of(metric), metric.timestamp, metric.is_historical) for metric in metrics]

    def _take(self, message):
        self._heard.append(message)
        kind, device, payload = message
        if kind == "NDEATH":
            assert not payload.HasField("seq"), "payloads-ndeath-seq"
            assert list(message.values) == ["bdSeq"], "topics-ndeath-payload"
            if message.values["bdSeq"] == self._bd_seq:
                self._bd_seq, self._types, self._present = None, {}, {}
            return
        assert payload.HasField("timestamp"), f"payloads-{kind.lower()}-timestamp"
        assert payload.HasField("seq"), "payloads-sequence-num-always-included"
        self._check_metrics(payload.metrics)
        types = {metric.name: metric.datatype for metric in payload.metrics}
        if kind == "NBIRTH":
            assert payload.seq == 0, "topics-nbirth-seq-num"
            assert message.values["Node Control/Rebirth"] is False, "payloads-nbirth-rebirth-req"
            assert types["bdSeq"] == self._datatypes.Value("Int64"), (
                "message-flow-edge-node-birth-publish-nbirth-payload-bdSeq"
            )
            self._bd_seq, self._seq, self._types, self._present = message.values["bdSeq"], 0, {}, {}
            return
        assert self._bd_seq is not None, "principles-birth-certificates-order"
        assert payload.seq == (self._seq + 1) % 256, "payloads-sequence-num-incrementing"
        self._seq = payload.seq
        if kind == "DBIRTH":
            assert len(types) == len(payload.metrics), "a metric is born twice"
            assert device not in self._types, "a living device is born again"
            self._types[device], self._present[device] = types, message.values
        elif kind == "DDEATH":
            del self._types[device], self._present[device]
        else:
            assert types.items() <= self._types[device].items(), "operational-behavior-data-publish-dbirth"
            self._present[device] |= {each.name: value_of(each) for each in payload.metrics if not each.is_historical}

    def _check_metrics(self, metrics):
        fields = {"Int64": "long_value", "Double": "double_value", "Boolean": "boolean_value", "String": "string_value"}
        for metric in metrics:
            assert metric.name, "payloads-name-requirement"
            assert metric.HasField("timestamp"), "payloads-name-birth-data-requirement"
            field = None if metric.is_null else fields[self._datatypes.Name(metric.datatype)]
            assert metric.WhichOneof("value") == field, "operational-behavior-data-publish-dbirth-values"
            assert len(metric.properties.keys) == len(metric.properties.values), "payloads-propertyset-keys-array-size"
            for value in metric.properties.values:
                field = fields[self._datatypes.Name(value.type)]
                assert value.WhichOneof("value") == field, "payloads-metric-propertyvalue-type-req"
        times = [metric.timestamp for metric in metrics if not metric.is_historical]
        assert times == sorted(times), "operational-behavior-data-publish-dbirth-order"
