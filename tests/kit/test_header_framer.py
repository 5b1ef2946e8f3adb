from hypothesis import given
from hypothesis import strategies as st

from tickgate.kit import BadFrame, HeaderFramer


def frames_of(*chunks):
    """Frames open "<<", give their length as a digit from 4 to 9, and end ">"."""
    framer = HeaderFramer(
        b"<<", lambda start: dict(zip(b"456789", range(4, 10), strict=True)).get(start[2]), is_good, 3
    )
    return ["bad" if isinstance(frame, BadFrame) else frame for chunk in chunks for frame in framer.feed(chunk)]


def is_good(frame):
    return frame.endswith(b">")


def test_noise_between_frames_is_skipped_and_a_header_inside_one_is_data():
    assert frames_of(b"x<y<<4>z<<7<<4>") == [b"<<4>", b"<<7<<4>"]


def test_a_frame_that_lost_its_end_does_not_take_the_next_with_it():
    assert frames_of(b"<<9a<<4><<5b>") == ["bad", b"<<4>", b"<<5b>"]


def test_an_unknown_length_is_bad_at_once():
    assert frames_of(b"<<0") == ["bad"]


def test_a_fixed_length_needs_no_function():
    assert HeaderFramer(b"<", 3, is_good).feed(b"><a><b") == [b"<a>"]


@given(st.lists(st.sampled_from([b"<", b"<<", b"<<4>", b"5", b"9", b">", b"x"]), max_size=30))
def test_frames_do_not_depend_on_how_the_bytes_are_split(chunks):
    whole = b"".join(chunks)
    assert frames_of(*chunks) == frames_of(whole) == frames_of(*(bytes([byte]) for byte in whole))
