"""A world for one simulated device. A test sets `time_s` and `script` by hand."""

import math
from datetime import UTC, datetime, timedelta
from random import Random

_START = datetime(2026, 3, 1, tzinfo=UTC)


class FakeWorld:
    def __init__(self, script=None, *, options=None, fields=None, seed=0, start=_START):
        self.script = dict(script or {})
        self.options = options or {}
        self.fields = fields or {}
        self.random = Random(seed)
        self.start = start
        self.time_s = 0.0

    def now(self):
        return self.time_s

    def utc(self):
        return self.start + timedelta(seconds=self.time_s)

    def level(self, name, typical, swing=0.0, noise=0.0):
        if name in self.script:
            return self.script[name]
        return typical + swing * math.sin(self.time_s * math.tau / 86_400) + self.random.gauss(0.0, noise)

    def scripted(self, name):
        return self.script.get(name)
