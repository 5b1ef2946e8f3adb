"""The inputs of test_any_bytes.py, for as long as is asked, and bred: one that gives a new outcome is damaged further.

`tools/fuzz.py` runs it. A fault raises, and an endless loop is cut short as `Hang`.
"""

import re
import signal
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

from conformance.rig import PATIENCE_S, play, untouched
from conformance.streams import Decoder, bursts
from conformance.test_any_bytes import MAX_GROWTH_BYTES, assert_is_a_reading, mangled, retained_bytes
from tickgate.devices.buses.serial.telnet import Telnet
from tickgate.kit import BadFrame

HANG_S = 2  # Of CPU, for one input.
MAX_KEPT, MAX_INPUT_BYTES = 2000, 16_384
MEASURE_EVERY = 200
_EVERY_OFFER_BYTES = 65_536  # Telnet remembers which of the 512 possible offers it has answered.
RECOVERY_S = 7200  # A meter on a battery is tried only once an hour.


class Hang(BaseException):
    """Not an Exception, which the gateway would catch."""


@dataclass
class Findings:
    inputs: int = 0
    readings: int = 0
    outcomes: set = field(default_factory=set)
    most_growth_bytes: int = 0
    last_input: bytes = b""

    def is_new(self, outcome):
        """An outcome is a reading's field names, or an error's first words."""
        shape = " ".join(re.findall("[a-z]{3,}", outcome)[:6]) if isinstance(outcome, str) else frozenset(outcome)
        is_new = shape not in self.outcomes and len(self.outcomes) < MAX_KEPT
        if is_new:
            self.outcomes.add(shape)
        return is_new

    def measure(self, parser, at_first):
        if self.inputs % MEASURE_EVERY == 0:
            self.most_growth_bytes = max(self.most_growth_bytes, retained_bytes(parser) - at_first)
            assert self.most_growth_bytes < MAX_GROWTH_BYTES, f"it grew by {self.most_growth_bytes} bytes"


def fuzz(facts, cpu_s, seed, findings):
    with _stopping_hangs():
        feed = _fuzz_stream if facts.streams else _fuzz_replies
        feed(facts, _turns(cpu_s), Random(f"{facts.name} {seed}"), findings)


def fuzz_telnet(cpu_s, seed, findings):
    """What a bridge puts around a device's bytes. It has no frames, so any mix of its own bytes will do."""
    random, telnet, alphabet = Random(seed), Telnet(), bytes([0, 1, 3, 44, 240, *range(250, 256), 255, 255])
    telnet.unwrap(bytes.fromhex("fffb03 fffd03"))
    at_first = retained_bytes(telnet) + _EVERY_OFFER_BYTES
    with _stopping_hangs():
        for _ in _turns(cpu_s):
            size = random.choice([1, 5, 40, 600])
            data = bytes(random.choices(alphabet, k=size)) if random.random() < 0.8 else random.randbytes(size)
            findings.inputs, findings.last_input = findings.inputs + 1, data
            kept, answers = telnet.unwrap(data)
            findings.readings += bool(kept)
            findings.is_new({bool(kept), len(answers)})
            findings.measure(telnet, at_first)


def _turns(cpu_s):
    ends_at = time.process_time() + cpu_s
    while time.process_time() < ends_at:
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_S)
        yield


@contextmanager
def _stopping_hangs():
    def stop(*_):
        raise Hang(f"one input took {HANG_S} s of CPU")

    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _bred(facts, random, sound, kept):
    parent = random.choice(kept if kept and random.random() < 0.5 else sound)
    return mangled(facts, random, parent)[:MAX_INPUT_BYTES]


def _fuzz_stream(facts, turns, random, findings):
    sound, kept, decoder = bursts(facts, 6), [], Decoder(facts)
    decoder.feed(*sound)
    at_first = retained_bytes(decoder)
    for _ in turns:
        data = findings.last_input = _bred(facts, random, sound, kept)
        findings.inputs += 1
        cut = random.randrange(len(data) + 1)
        for frame in [*decoder.framer.feed(data[:cut]), *decoder.framer.feed(data[cut:])] if decoder.framer else [data]:
            try:
                if isinstance(frame, BadFrame):
                    raise frame
                outcome = decoder.driver.decode(frame) or {}
                assert_is_a_reading(decoder.driver, outcome)
                findings.readings += bool(outcome)
            except BadFrame as error:
                outcome = str(error)
            if findings.is_new(outcome):
                kept.append(data)
        findings.measure(decoder, at_first)
    assert decoder.feed(*sound), "it never read a sound frame again"


def _fuzz_replies(facts, turns, random, findings):
    kept, sent, share = defaultdict(list), [], [1.0]

    def wire(request, reply):
        if not reply or random.random() > share[0]:
            return reply
        findings.last_input = _bred(facts, random, [reply], kept.get(repr(request)))
        sent.append((repr(request), findings.last_input))
        return findings.last_input

    async def script(rig):
        driver = rig.device.source.driver
        assert await rig.reading()
        at_first, rig.wire = retained_bytes(driver), wire
        for _ in turns:
            share[0] = random.choice([0.1, 0.3, 1.0])  # A late step is reached only if the earlier replies are sound.
            values = await rig.outcome()
            assert not [reason for reason in rig.failures if "its driver raised" in reason], rig.failures
            assert_is_a_reading(driver, values or {})
            findings.readings += bool(values and sent)
            is_new = findings.is_new(values or rig.failures[-1])
            for request, data in sent:
                findings.inputs += 1
                findings.measure(driver, at_first)
                if is_new:
                    kept[request].append(data)
            for each in (sent, rig.requests, rig.readings, rig.failures, *(u.records for u in rig.uplinks.values())):
                each.clear()
        rig.wire = untouched
        patience_s = PATIENCE_S + getattr(rig.device.source.driver, "rest_s", 0)
        assert await rig.reading(patience_s=patience_s), f"it never read a sound reply again: {rig.failures[-1]}"

    play(facts, script)
