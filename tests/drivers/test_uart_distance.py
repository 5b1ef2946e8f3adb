import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.rig import play
from conformance.table import Facts
from support.meters import hear
from support.shared import vectors
from tickgate.devices.buses.serial.scan import _speaker_of
from tickgate_drivers.uart_distance.driver import UartDistance


def frames(*steps):
    bodies = [b"\xff" + each.to_bytes(2) for each in steps]
    return b"".join(body + bytes([sum(body) % 256]) for body in bodies)


def distances(data, chunk=1000, **options):
    return [values["distance"] for values in hear(UartDistance(**options), data, chunk).readings]


@pytest.mark.parametrize("case", vectors("uart_distance"))
def test_each_frame_of_a_vector_is_a_reading(case):
    assert distances(bytes.fromhex(case["input"]["hex"])) == case["expect"]["distances"]


def test_a_sum_that_leaves_out_the_header_is_refused():
    assert distances(bytes.fromhex("ff07a1a8")) == []


def test_no_echo_or_one_beyond_any_range_is_no_number():
    assert distances(frames(0, 10_001, 10_000)) == [None, None, 10]


def test_one_model_counts_centimetres():
    assert distances(frames(150), step="cm") == [1.5]


def test_a_median_hides_a_stray_echo_and_forgets_what_came_before_a_silence():
    assert distances(frames(900, 901, 300, 902, 0, 0, 500), median=3) == [0.9, 0.901, 0.9, 0.901, None, None, 0.5]


@pytest.mark.parametrize("options", [{"trigger": 0x55}, {"trigger": 1, "step": "cm"}])
def test_one_that_must_be_asked_gets_its_byte(options):
    rig = play(
        Facts("uart_distance", "sum8", options=options, sim={"values": {"distance": 1.5}}), lambda r: r.reading()
    )
    assert (rig.readings, set(rig.requests)) == ([{"distance": 1.5}], {bytes([options["trigger"]])})


@pytest.mark.parametrize("heard", [frames(0) * 50, frames(900), (frames(900) + bytes(20)) * 9])
def test_scan_does_not_take_noise_for_it(heard):
    assert _speaker_of(heard, {"it": UartDistance}) is None


@settings(max_examples=60)
@given(st.integers(1, 10_000) | st.sampled_from([255, 256, 511, 766]), st.integers(0, 3), st.integers(1, 5))
def test_joined_at_any_byte_it_finds_its_step(steps, cut, chunk):
    assert distances(frames(*[steps] * 4)[cut:], chunk) == [steps / 1000] * (3 if cut else 4)
