"""Mosquitto in ThingsBoard's place: a client that answers `getSessionLimits` as it does, and reads the telemetry."""

import json

from support.mosquitto import Subscriber

NO_RATES = {"messages": None, "telemetryMessages": None, "telemetryDataPoints": None}
LIMITS = {"maxPayloadSize": 65536, "maxInflightMessages": 100, "rateLimits": NO_RATES, "gatewayRateLimits": NO_RATES}


class Platform(Subscriber):
    def __init__(self, broker):
        super().__init__(broker, "v1/#")
        self.limits = LIMITS
        self._client.message_callback_add("v1/devices/me/rpc/request/+", self._answer)

    def _answer(self, client, _, request):
        if json.loads(request.payload)["method"] == "getSessionLimits":
            client.publish(request.topic.replace("request", "response"), json.dumps(self.limits))

    def sent(self, *kinds):
        """The kind and the body of each message of the gateway API."""
        topics = [(topic.removeprefix("v1/gateway/"), body) for topic, body in self.messages.copy()]
        return [(kind, json.loads(body)) for kind, body in topics if "/" not in kind and kind in (kinds or [kind])]

    def entries(self):
        return [entry for _, body in self.sent("telemetry") for entries in body.values() for entry in entries]

    def connected(self):
        states = {body["device"]: kind for kind, body in self.sent("connect", "disconnect")}
        return {device for device, kind in states.items() if kind == "connect"}
