from hypothesis import given
from hypothesis import strategies as st

from tickgate.kit import BadFrame, LineFramer


def frames_of(chunks, midstream=False):
    framer = LineFramer(4)
    if midstream:
        framer.join_midstream()
    frames = [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.finish()
    return ["bad" if isinstance(frame, BadFrame) else frame for frame in frames]


def test_any_line_end_ends_a_line_and_empty_lines_are_skipped():
    assert frames_of([b"a\nb\r\nc\rd\n\r\n\ne"]) == [b"a", b"b", b"c", b"d", b"e"]


def test_a_line_past_the_cap_is_one_bad_frame_and_no_part_of_it_comes_out():
    assert frames_of([b"1234\n12345", b"67890123", b"4\nok\n"]) == [b"1234", "bad", b"ok"]


def test_joining_midstream_skips_the_tail_of_a_line():
    assert frames_of([b"1.5\nok\n"], midstream=True) == [b"ok"]


def test_an_endless_line_joined_midstream_is_still_reported():
    assert frames_of([b"x" * 9] * 9, midstream=True) == ["bad"]


@given(st.lists(st.text("aaab\r\n", max_size=12).map(str.encode)), st.booleans())
def test_frames_do_not_depend_on_how_the_bytes_are_split(chunks, midstream):
    whole = b"".join(chunks)
    singly = [bytes([byte]) for byte in whole]
    assert frames_of(chunks, midstream) == frames_of([whole], midstream) == frames_of(singly, midstream)
