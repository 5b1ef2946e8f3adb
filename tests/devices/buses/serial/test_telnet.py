from hypothesis import given, settings
from hypothesis import strategies as st

from tickgate.devices.buses.serial.telnet import Telnet

SER2NET = bytes.fromhex("fffb03 fffd03 fffb01 fffe01 fffd00 fffb00 fffd2c")
COMMANDS = [b"", b"\xff\xf1", b"\xff\xfd\x03", b"\xff\xfa\x2c\x6b\xff\xff\xf0\xff\xf0"]
PIECES = st.lists(st.sampled_from([b"\xff", b"\xfa", b"\xfb", b"\xf0", b"\r\0"]) | st.binary(max_size=4), max_size=20)


def through(telnet, data, size):
    results = [telnet.unwrap(data[at : at + size]) for at in range(0, len(data), size)]
    return b"".join(kept for kept, _ in results), b"".join(answer for _, answer in results)


@settings(max_examples=60)
@given(PIECES, st.sampled_from(COMMANDS), st.integers(1, 40))
def test_the_devices_bytes_come_whole_however_they_are_cut_and_each_offer_is_answered_once(pieces, command, size):
    sent = SER2NET + command.join(piece.replace(b"\xff", b"\xff\xff") for piece in pieces)
    assert through(Telnet(), sent, size) == (
        b"".join(pieces),
        bytes.fromhex("fffd03 fffb03 fffe01 fffb00 fffd00 fffc2c"),
    )


def test_a_device_whose_first_bytes_look_like_one_offer_is_left_alone():
    for size in (1, 99):
        telnet, sent = Telnet(), b"\xff\xfb\x00\x10" + SER2NET
        assert (through(telnet, sent, size), telnet.wrap(b"\xff")) == ((sent, b""), b"\xff")


def test_a_command_with_no_end_is_given_up():
    kept, _ = through(Telnet(), SER2NET + b"\xff\xfa" + bytes(5000) + b"end", 100)
    assert kept.endswith(b"end")
