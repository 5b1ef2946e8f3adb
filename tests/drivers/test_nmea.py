from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.shared import capture
from tickgate.kit import BadFrame
from tickgate_drivers.nmea.driver import Nmea

RMC = "$GPRMC,120000.5,A,1030.000,S,02015.000,W,10.0,90.0,020126,,,A"
GGA = "$GPGGA,120000.5,1030.000,S,02015.000,W,1,08,0.9,12.0,M,3.0,M,,"


def readings(data, **options):
    driver, found = Nmea(**options), []
    framer = driver.framer()
    for frame in framer.feed(data) + framer.finish():
        with suppress(BadFrame):
            if isinstance(frame, bytes) and (values := driver.decode(frame)):
                found.append(values)
    return found


@pytest.mark.parametrize("name", ["ac12_west", "rgm3800_cold_start", "gps320fw_lost_bytes"])
def test_a_capture_has_no_position_without_a_fix(name):
    data = capture(f"nmea_{name}.nmea").read_bytes()
    found = readings(data)
    assert any(values["fix"] for values in found)
    for values in found:
        assert "latitude" in values if values["fix"] else values.keys() <= {"fix", "satellites"}


def test_a_checksum_is_required_unless_the_option_says_otherwise():
    with pytest.raises(BadFrame, match="require_checksum"):
        Nmea().decode(RMC.encode())
    position = {"latitude": -10.5, "longitude": -20.25}
    assert readings(f"$GPRMC,1200{RMC}\r\n".encode(), require_checksum=False) == [
        {"fix": True, **position, "speed": 5.144, "track": 90.0, "time": "2026-01-02T12:00:00.500Z"}
    ]


def test_a_position_without_its_hemisphere_is_none():
    assert readings(RMC.replace(",W,", ",,").encode(), require_checksum=False)[0]["longitude"] is None


def test_a_makers_own_sentence_is_skipped():
    assert Nmea(require_checksum=False).decode(RMC.replace("GPRMC", "PGRMC").encode()) is None


@given(st.sampled_from([RMC, GGA]), st.integers(1, 12), st.text("0123456789.-eanifAN ", max_size=12))
def test_any_damaged_field_gives_declared_fields_or_a_bad_frame(sentence, at, damage):
    cells = sentence.split(",")
    cells[at] = damage
    for values in readings(",".join(cells).encode(), require_checksum=False):
        assert values.keys() <= Nmea.fields.keys()
        assert all(isinstance(value, float | int | None) for name, value in values.items() if name != "time")
