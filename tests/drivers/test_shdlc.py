"""The SPS30's serial framing, held to Sensirion's own library."""

from random import Random

from sensirion_shdlc_driver.serial_frame_builder import ShdlcSerialMisoFrameBuilder, ShdlcSerialMosiFrameBuilder

from conformance.seals import SEALS
from tickgate.kit import BadFrame
from tickgate_drivers.sps30.shdlc import ReplyFramer, request

READ = request(3)
AWKWARD = b"\x7e\x7d\x11\x13\x5e\x5d\x31\x33\x00\x03"


def reply(data, command=3, length=None):
    body = bytes([0, command, 0, len(data) if length is None else length, *data, 0])
    return SEALS["shdlc"](b"~" + body.replace(b"}", b"}]") + b"~")


def some_data(random):
    return bytes(random.choice([random.choice(AWKWARD), random.randrange(256)]) for _ in range(random.randrange(60)))


def frames_in(*pieces, sent=READ):
    framer = ReplyFramer(sent)
    return ["bad" if isinstance(frame, BadFrame) else frame for piece in pieces for frame in framer.feed(piece)]


def test_any_request_and_reply_are_as_sensirions_library_has_them():
    random = Random(0)
    for _ in range(300):
        command, data = random.choice(AWKWARD), some_data(random)
        assert request(command, data) == ShdlcSerialMosiFrameBuilder(0, command, data).to_bytes()
        theirs = ShdlcSerialMisoFrameBuilder()
        theirs.add_data(sent := reply(data, command))
        assert theirs.interpret_data() == (0, command, 0, data)
        assert frames_in(sent, sent=request(command)) == [b"\0" + data]


def test_any_stream_reads_the_same_however_it_is_split_and_hides_no_later_reply():
    random = Random(1)
    for _ in range(200):
        data = some_data(random)
        stream = (
            some_data(random) + reply(some_data(random))[random.randrange(9) : -random.randrange(1, 9)] + reply(data)
        )
        assert frames_in(stream)[-1] == b"\0" + data
        assert frames_in(*(bytes([byte]) for byte in stream)) == frames_in(stream)


def test_a_frame_that_never_ends_is_given_up():
    framer = ReplyFramer(READ)
    assert [type(frame) for frame in framer.feed(b"\x7e\x00" + b"\x7d" * 5000)] == [BadFrame]
    assert len(framer._partial) <= 1


def test_an_escaped_escape_is_undone_once():
    assert frames_in(bytes.fromhex("7e 00030002 7d5d31 4c 7e")) == [b"\0\x7d\x31"]


def test_a_frame_that_lost_a_byte_and_kept_its_sum_is_bad():
    assert frames_in(reply(b"\x41" * 39, length=40)) == ["bad"]


def test_an_echo_and_a_late_reply_to_another_command_are_passed_over():
    start = request(0, b"\x01\x03")  # Its echo is a whole reply too, with state 2.
    assert frames_in(start + reply(bytes(40)) + reply(b"", command=0), sent=start) == [b"\0"]
