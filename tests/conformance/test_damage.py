"""Frames in pieces, cut short, among noise and with a bit flipped. A reading may be lost, and is never wrong."""

import asyncio
from random import Random

from conformance.rig import play, untouched
from conformance.streams import Decoder, bursts, flipped, in_pieces, spread
from conformance.table import PORT, each_driver
from tickgate.devices.buses.serial.identity import SerialHardware

serial_streams = each_driver(lambda facts: facts.streams and facts.is_serial)
serial_polls = each_driver(lambda facts: not facts.streams and facts.is_serial)


def steady(facts, values):
    """Without the counters, which run on however still the surroundings are."""
    return {name: facts.source.fields[name].kind == "counter" or value for name, value in values.items()}


async def first_steady_reading(facts, rig):
    rig.hold_still()
    await rig.reading()
    return steady(facts, await rig.reading())


@serial_streams
def test_a_stream_reads_the_same_however_it_is_split(facts):
    sent = bursts(facts, 4)
    whole = Decoder(facts)
    readings = whole.feed(b"".join(sent))
    assert len(readings) >= len(sent)
    assert whole.bad_frames == 0
    for size in (1, 2, 7, 64):
        assert Decoder(facts).feed(*in_pieces(b"".join(sent), size)) == readings


@serial_streams
def test_a_stream_joined_in_the_middle_loses_only_the_frame_in_progress(facts):
    first, *rest = bursts(facts, 3)
    clean = Decoder(facts)
    early, later = clean.feed(first), clean.feed(*rest)
    for at in spread(len(first), 60):
        readings = Decoder(facts, midstream=True).feed(first[at:], *rest)
        assert readings[-len(later) :] == later, at
        assert all(values in early for values in readings[: -len(later)]), at


@serial_streams
def test_frames_buried_in_noise_are_found_and_nothing_is_made_up(facts):
    sent, random = bursts(facts, 3), Random(0)
    clean = Decoder(facts)
    early, later = clean.feed(sent[0]), clean.feed(*sent[1:])
    for _ in range(40):
        false_start = sent[0][: random.randrange(min(8, len(sent[0]) // 2))]
        noise = random.randbytes(random.randrange(200)) + false_start + random.randbytes(random.randrange(1, 20))
        readings = Decoder(facts).feed(noise, *sent, noise)  # The frame that the noise touches may go with it.
        if facts.checksum != "none":
            assert all(values in early + later for values in readings), noise
        assert [values for values in readings if values in later][-len(later) :] == later, noise


@serial_polls
def test_a_reply_that_comes_byte_by_byte_is_read(facts):
    def trickle(rig, reply):
        for at, piece in enumerate(in_pieces(reply, 1)):
            asyncio.get_running_loop().call_later(
                0.001 * (at + 1), rig.machine.hardware(SerialHardware).send, PORT, piece
            )
        return b""

    async def script(rig):
        clean = await first_steady_reading(facts, rig)
        rig.wire = lambda request, reply: trickle(rig, reply)
        for _ in range(2):
            assert steady(facts, await rig.outcome() or {}) == clean, rig.failures

    play(facts, script)


@serial_polls
def test_a_reply_without_its_start_or_among_noise_is_right_or_is_a_failure(facts):
    random = Random(0)

    async def script(rig):
        clean = await first_steady_reading(facts, rig)
        for at in range(1, 9):
            rig.wire = lambda request, reply, at=at: reply[at:]
            assert await rig.outcome() is None
            rig.wire = lambda request, reply, at=at: random.randbytes(at) + reply + random.randbytes(at)
            values = await rig.outcome()
            assert values is None or steady(facts, values) == clean
            rig.wire = untouched
            assert steady(facts, await rig.reading()) == clean

    play(facts, script)


@each_driver(lambda facts: facts.streams and facts.checksum != "none")
def test_a_flipped_bit_in_a_stream_is_never_a_wrong_value_and_is_counted(facts):
    sent = bursts(facts, 3)
    clean = Decoder(facts).feed(*sent)
    for bit in spread(8 * len(sent[0]), 260):
        decoder = Decoder(facts)
        readings = decoder.feed(flipped(sent[0], bit), *sent[1:])
        assert all(values in clean for values in readings), bit
        assert readings[-1] == clean[-1], bit
        # A frame whose header is gone cannot be told from noise.
        assert readings == clean or decoder.bad_frames or bit < 8 * facts.header_bytes, bit


@each_driver(lambda facts: facts.streams and facts.checksum != "none")
def test_the_source_counts_a_damaged_frame(facts):
    async def script(rig):
        await rig.reading()
        before = rig.counts.bad_frames
        rig.wire = lambda request, reply: reply and flipped(reply, 8 * (len(reply) // 2))
        await asyncio.sleep(2 * rig.device.model.period_s)
        rig.wire = untouched
        assert await rig.reading()
        assert rig.counts.bad_frames > before

    play(facts, script)


@each_driver(lambda facts: facts.damaged_by)
def test_a_frame_that_the_kernel_finds_damaged_is_never_a_value_and_is_counted(facts):
    async def script(rig):
        for _ in range(100):
            assert await rig.outcome() is None
        assert rig.counts.bad_frames == 100

    play(facts.but(sim=facts.damaged_by), script)


@each_driver(lambda facts: not facts.streams and facts.checksum != "none")
def test_a_flipped_bit_in_a_reply_is_never_a_value_and_is_counted(facts):
    async def script(rig):
        await rig.reading()
        replies = {}
        rig.wire = lambda request, reply: replies.update({request: reply}) or reply
        await rig.reading()
        checked = {request: reply for request, reply in replies.items() if len(reply) > 2}  # Not a bare status.
        assert checked
        for asked, usual in checked.items():
            for bit in (bit for bit in spread(8 * len(usual), 100 // len(checked)) if bit >= 8 * facts.lead_bytes):
                before = rig.counts.bad_frames
                rig.wire = lambda request, reply, asked=asked, bit=bit: (
                    flipped(reply, bit) if request == asked and 8 * len(reply) > bit else reply
                )
                assert await rig.outcome() is None, (asked, bit)
                assert rig.counts.bad_frames > before or bit < 8 * facts.header_bytes, (asked, bit, rig.failures[-1])
                rig.wire = untouched
                assert await rig.reading()

    play(facts, script)
