import pytest

from support.shared import capture
from tickgate.kit import BadFrame
from tickgate_drivers.vedirect.driver import VeDirect

HEX_FRAME = b":A0102000543\n"


def block(**texts):
    text = "".join(f"\r\n{label}\t{value}" for label, value in texts.items()).encode() + b"\r\nChecksum\t"
    return text + bytes([-sum(text) & 0xFF])


def readings(stream, chunk=4096):
    """With "bad" for each frame thrown away."""
    driver = VeDirect()
    framer = driver.framer()
    frames = [frame for at in range(0, len(stream), chunk) for frame in framer.feed(stream[at : at + chunk])]
    return [decoded(driver, frame) for frame in frames]


def decoded(driver, frame):
    try:
        return "bad" if isinstance(frame, BadFrame) else driver.decode(frame)
    except BadFrame:
        return "bad"


@pytest.mark.parametrize("chunk", [1, 7, 100_000])
def test_a_battery_monitor_joined_midway_alternates_two_blocks(chunk):
    partial, *good = readings(capture("vedirect_bmv702.bin").read_bytes(), chunk)
    assert (partial, len(good), good.count("bad")) == ("bad", 39, 0)
    history = {"deepest_discharge": -149.322, "charge_drawn": 5526.704, "energy_charged": 85270}
    live = {"battery_voltage": 12.164, "battery_current": -2.661, "state_of_charge": 83.7, "time_to_go": 128_700}
    assert history.items() <= good[0].items()
    assert (live | {"consumed_charge": -65.884, "alarm": False, "firmware": "0308"}).items() <= good[1].items()


def test_a_solar_charger_loses_no_block_to_hex_frames_or_a_stray_byte():
    good = readings(capture("vedirect_mppt_hex_frames.bin").read_bytes())
    assert (len(good), good.count("bad")) == (67, 0)
    expected = {"panel_voltage": 33.58, "charge_state": "bulk", "load_on": True, "yield_total": 82720}
    assert expected.items() <= good[0].items()
    assert "HQZZZQ" not in str(good)


def test_the_checksum_may_be_any_byte():
    blocks = {b[-1]: b for b in (block(V=12000, X="A" * n + chr(c)) for n in range(5) for c in range(32, 127))}
    assert len(blocks) == 256
    assert readings(b"".join(blocks.values())) == [{"battery_voltage": 12}] * 256


def test_a_hex_frame_may_interrupt_a_block():
    whole = block(V=12000, I=-5)
    for at in range(len(whole) - 1):
        assert readings(whole[:at] + HEX_FRAME + whole[at:]) == [{"battery_voltage": 12, "battery_current": -0.005}]


def test_dashes_and_an_endless_time_to_go_are_not_numbers():
    assert readings(block(SOC="---", Relay="---", CS="---", TTG=-1)) == [
        {"state_of_charge": None, "relay": None, "charge_state": None}
    ]


def test_an_inverter_is_scaled():
    assert readings(block(AC_OUT_V=23001, AC_OUT_I=14, CS=9)) == [
        {"ac_voltage": 230.01, "ac_current": 1.4, "charge_state": "inverting"}
    ]


def test_a_changed_digit_costs_one_block():
    assert readings(block(V=12000).replace(b"12", b"13") + block(V=1000)) == ["bad", {"battery_voltage": 1}]


def test_two_blocks_run_together_are_bad_even_with_a_good_checksum():
    with pytest.raises(BadFrame, match="run together"):
        VeDirect().decode(block(V="12\r\nV\t12000"))


def test_endless_noise_is_reported_and_the_next_block_is_read():
    *noise, last = readings(b":" + b"A" * 10_000 + block(V=1000))
    assert (set(noise), last) == ({"bad"}, {"battery_voltage": 1})
