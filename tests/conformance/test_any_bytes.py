"""No bytes crash a driver, hang it or grow its memory. They come from a generator seeded with the driver's name."""

import gc
import sys
from random import Random
from types import FunctionType, ModuleType

import pytest

from conformance.rig import play, untouched
from conformance.seals import SEALS
from conformance.streams import Decoder, bursts
from conformance.table import each_driver
from support.pins import Wire
from tickgate.devices.sources.source import Source
from tickgate.readings.fields import usual

pytestmark = pytest.mark.timeout(60)  # A loop that never yields is beyond the virtual clock.

MAX_GROWTH_BYTES = 32_768  # Room for one unfinished frame, or for an open-ended driver's names.
MAX_POLLED_GROWTH_BYTES = 1024
AWKWARD = [b"", b"\0", b"\xff\xff", b"\x80\0", b"\x7f\xc0\0\0", b"-", b".", b"nan", b"inf", b"1e999", b"9" * 400]
AWKWARD += [b"\r\n", b"\t", b" ", b",", b"(", b")", b"*", b"=", b'"', b"[" * 400, "²٣".encode()]


def retained_bytes(root):
    """Without the source that listens to a driver, which leads to the whole gateway."""
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | ModuleType | FunctionType | Source):
            seen.add(id(item))
            total += sys.getsizeof(item)
            waiting += gc.get_referents(item)
    return total


def mangled(facts, random, data):
    """Anything from a frame with one odd value under a good checksum to pure noise."""
    how = random.randrange(10)
    if how == 0:
        return random.randbytes(random.choice([len(data), random.randrange(300)]))
    if how == 1:
        return SEALS[facts.checksum](random.choice([b"\0", b"\xff"]) * len(data))
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(data) + 1)
        new = random.choice(AWKWARD) if random.random() < 0.6 else random.randbytes(random.randint(1, 4))
        if how in (3, 4, 5):  # From the frame's own alphabet, which a pattern is likely to let through.
            new = bytes([random.choice(data or b"0")])
        if how < 8:
            data = (data[:at] + new[:4] + data[at + len(new[:4]) :])[: len(data)]
        else:
            data = data[:at] + new + data[at + random.randrange(6) :]
    return data if how == 2 else SEALS[facts.checksum](data)


def assert_is_a_reading(driver, values):
    has_unknown_kinds = usual(driver.fields) != driver.fields
    assert driver.open_ended or has_unknown_kinds or values.keys() <= driver.fields.keys()
    assert all(isinstance(value, float | int | str | None) for value in values.values())


@each_driver(lambda facts: facts.streams)
def test_any_stream_gives_readings_or_bad_frames_and_the_next_good_frames_are_read(facts):
    sent, random, decoder = bursts(facts, 3), Random(facts.name), Decoder(facts)
    assert [SEALS[facts.checksum](burst) for burst in sent] == sent
    for _ in range(400):
        for values in decoder.feed(mangled(facts, random, random.choice(sent))):
            assert_is_a_reading(decoder.driver, values)
    assert decoder.feed(*sent)[-1] == Decoder(facts).feed(*sent)[-1]


@each_driver(lambda facts: facts.streams)
def test_no_stream_grows_a_decoder(facts):
    sent, random, decoder = bursts(facts, 2), Random(facts.name), Decoder(facts)
    decoder.feed(*sent)
    at_first = retained_bytes(decoder)
    start, middle = sent[0][: len(sent[0]) // 2], sent[0][len(sent[0]) // 3 : len(sent[0]) // 2]
    for opening in (b"", start, b":"):
        for endless in (b"\0", b"A", b"7", middle, random.randbytes(4096)):
            decoder.feed(opening, *[endless * (4096 // len(endless))] * 12)
            assert retained_bytes(decoder) < at_first + MAX_GROWTH_BYTES, (opening, endless[:20])


@each_driver(lambda facts: facts.watches_pin)
def test_any_edges_give_readings_or_a_failure_and_the_pin_is_read_afterwards(facts):
    random = Random(facts.name)

    async def script(rig):
        wire = Wire(rig.machine, "device")
        assert await rig.reading()
        for _ in range(60):
            gap_s = random.choice([0, 1e-6, 1e-4, 0.003, 0.1])
            await wire.play([(gap_s * at, random.random() < 0.5) for at in range(random.choice([1, 2, 9, 90]))])
        for values in rig.readings:
            assert_is_a_reading(facts.source.driver, values)
        assert await rig.reading(), rig.failures[-1]

    assert not play(facts, script).counts.omitted_fields


@each_driver(lambda facts: not facts.streams and not facts.watches_pin)
def test_any_reply_gives_a_reading_or_a_failure_in_time_and_leaves_nothing_behind(facts):
    random = Random(facts.name)

    async def script(rig):
        driver, read = rig.device.source.driver, rig.device.source.driver.read
        assert await rig.reading()
        at_first, polls = retained_bytes(driver), []

        async def checked_read(port):
            polls.append(port)
            values = await read(port)
            assert_is_a_reading(driver, values)
            return values

        driver.read = checked_read
        rig.wire = lambda request, reply: mangled(facts, random, reply) if reply and random.random() < 0.6 else reply
        for _ in range(100):
            await rig.outcome()
        del driver.read
        assert len(polls) > 10
        assert retained_bytes(driver) < at_first + MAX_POLLED_GROWTH_BYTES
        rig.wire = untouched
        assert await rig.reading(), rig.failures[-1]

    play(facts, script)
