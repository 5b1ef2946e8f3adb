import json
import re
from functools import reduce
from operator import xor

import pynmea2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.meters import NOISE, assert_same_however_it_comes, hear
from support.shared import capture, vectors
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.readings.fields import owed
from tickgate_drivers.nmea.driver import Nmea

KNOT = 1852 / 3600
ZEUS = "../more/captures/nmea_bg_zeus_instruments.nmea"
GGA = "GPGGA,101500,4807.0380,N,01131.0000,E,1,08,0.9,545.4,M,46.9,M,,"
XDR = "IIXDR,C,10.7,C,AIRTEMP,P,1.026,B,BARO"
MDA = "WIMDA,30.0,I,1.016,B,17.7,C,9,C,43.3,,5.0,C,131.5,T,128.6,M,0.8,N,0.4,M"
SOUND = [XDR, MDA, "WIMWV,7,T,3,N,A", "SDDPT,5,-1", "HCHDG,10,2,W,3,E", "IIVHW,1,T,2,M,3,N,4,K", "IIVWR,9,L,1,N"]


def checked(text):
    return f"{text}*{reduce(xor, text.encode()):02X}"


def line(body, tags=""):
    block = f"\\{checked(tags)}\\" if tags else ""
    return f"{block}${checked(body)}\r\n".encode()


def heard(*bodies, **options):
    return hear(Nmea(**options), b"".join(map(line, bodies)))


@pytest.mark.parametrize("case", vectors("nmea0183_marine"))
def test_a_vector_gives_its_values(case):
    got = hear(driver := Nmea(), case["input"]["text"].encode())
    values = got.readings[0] if got.readings else {}
    assert not got.faults
    for name, value in case["expect"].items():
        assert values.get(name) == pytest.approx(value, abs=case["tolerance"].get(name, 0))
    for name, unit in case["units"].items():
        assert driver.fields[name].unit == unit.replace("deg", "°")


def second_opinion(it):
    match it.sentence_type:
        case "DBT":
            return {"depth_below_transducer": it.depth_meters}
        case "DPT":
            return {"depth_below_transducer": it.depth, "depth_below_surface": it.depth + it.offset}
        case "HDG":
            true = it.heading + it.variation
            return {"heading_magnetic": it.heading, "magnetic_variation": it.variation, "heading_true": true}
        case "VHW":
            headings = {"heading_true": it.heading_true, "heading_magnetic": it.heading_magnetic}
            return headings | {"speed_through_water": float(it.water_speed_knots) * KNOT}
        case "MWD":
            directions = {"wind_direction_true": it.direction_true, "wind_direction_magnetic": it.direction_magnetic}
            return directions | {"wind_speed_true": it.wind_speed_meters}
        case "MWV":
            name = {"R": "apparent", "T": "true"}[it.reference]
            return {f"wind_angle_{name}": it.wind_angle, f"wind_speed_{name}": float(it.wind_speed) * KNOT}
        case "XDR":
            return {each.id.lower(): each.value for each in map(it.get_transducer, range(5)) if each.value}
    return {"water_temperature": it.temperature} if it.temperature else {}


def test_decode_reads_a_real_plotter_as_pynmea2_does(cli):
    theirs = filter(None, (second_opinion(pynmea2.parse(each)) for each in capture(ZEUS).read_text().split()))
    result = cli("decode", "nmea", capture(ZEUS))
    ours = [json.loads(record)["values"] for record in result.stdout.splitlines()]
    assert ours == [pytest.approx({name: float(value) for name, value in each.items()}, abs=1e-4) for each in theirs]
    assert result.stderr == "94 records, 0 bad frames\n"


@pytest.mark.parametrize(
    ("body", "values"),
    [
        ("WIMWV,046.,T,36,K,A", {"wind_angle_true": 46, "wind_speed_true": 10}),
        ("WIMWV,360,R,+03.1,M,A", {"wind_angle_apparent": 0, "wind_speed_apparent": 3.1}),
        ("WIMWV,10,R,5,,A", {"wind_angle_apparent": 10}),
        ("WIMWV,10,R,5,N,V", None),
        ("IIVWR,30,L,,N,2,M,,K", {"wind_angle_apparent": 330, "wind_speed_apparent": 2}),
        ("WIMWD,,T,9,M,10,N,,M", {"wind_direction_magnetic": 9, "wind_speed_true": 5.1444}),
        ("IIDBT,10,f,,M,,F", {"depth_below_transducer": 3.048}),
        ("IIDBT,,f,,M,2,F", {"depth_below_transducer": 3.6576}),
        ("SDDPT,5.4,-1.5", {"depth_below_transducer": 5.4, "depth_below_keel": 3.9}),
        ("SDDPT,,0.4,", None),
        ("HCHDG,1,2.5,W,4,W", {"heading_magnetic": 358.5, "magnetic_variation": -4, "heading_true": 354.5}),
        ("HCHDG,1,2.5,,4,", None),
        ("IIVHW,,T,,M,,N,36,K", {"speed_through_water": 10}),
        ("WIMDA,30,I,,B,,C", {"pressure": 101_591.7}),
        ("IIXDR,P,1013.2,B,Barometer,P,101300,P,BARO", {"barometer": 101_320, "baro": 101_300}),
        ("IIXDR,C,293.15,K,TempAir,H,61,P,Cabin RH,G,200,,ENGHRS", {"tempair": 20, "cabin_rh": 61, "enghrs": 200}),
        ("YXXDR,C,20,C", {"xdr_temperature": 20}),
        ("ERXDR,C,89.5,C,ENGINE#0,T,920,R,ENGINE#0", {"engine_0_temperature": 89.5, "engine_0_t": 920}),
        ("IIXDR,A,3,D,LATITUDE2,U,12,V,Speed", {"latitude2": 3, "speed_voltage": 12}),
    ],
)
def test_each_unit_sign_and_empty_cell(body, values):
    got = heard(body)
    assert (got.readings, got.faults, got.skipped) == ([values] if values else [], [], [])


def test_what_is_sound_in_a_garbled_xdr_is_kept_and_the_rest_reported():
    got = heard("IIXDR,C,C,10.7,C,AIRTEMP,A,0.5,D,HEEL,A,-1.-3,D,TRIM,P,1.026,B,BARO,A,A,-4.-3,D,RUDDER")
    assert (got.readings, len(got.skipped)) == ([{"airtemp": 10.7, "heel": 0.5, "baro": 102_600}], 1)


def test_a_transducer_in_a_strange_unit_or_under_anothers_name_or_past_the_limit_is_reported():
    got = heard("IIXDR,A,0.3,R,HEEL", "IIXDR,U,12,V,BANK", "IIXDR,I,3,A,BANK")
    assert (got.readings, len(got.skipped)) == ([{"bank": 12}], 2)
    got = heard(*(f"IIXDR,G,1,,N{n}" for n in range(70)))
    assert (len(got.readings), len(got.skipped)) == (64, 6)


def test_ignore_passes_over_a_type_or_one_talker():
    got = heard("SDDBT,,f,5,M", "IIHDT,1,T", "GPHDT,2,T", ignore=["dbt", "$IIHDT"])
    assert (got.readings, got.skipped) == ([{"heading_true": 2}], [])
    with pytest.raises(InvalidGraph, match="expected types of sentence"):
        parse_graph('[source.a]\ndriver = "nmea"\nport = "/dev/x"\nignore = ["wind"]')


def test_a_tag_block_belongs_to_the_next_sentence_alone_and_has_its_own_checksum():
    tagged = line("GPHDT,2,T", "s:mux,c:1682294942123")
    got = hear(Nmea(sentences="all"), tagged + line("GPHDT,2,T") + tagged.replace(b"mux", b"max"))
    tags = {"tag_source": "mux", "tag_time": "2023-04-24T00:09:02.123Z"}
    assert got.readings == [{"heading_true": 2} | tags, {"heading_true": 2}, {"heading_true": 2}]
    assert [what for what, _ in got.skipped] == ["tag block"]


def test_a_source_that_asks_only_for_positions_gives_no_more():
    got = hear(driver := Nmea(sentences="position"), line(GGA, "s:mux") + line(MDA))
    assert (got.readings, len(got.skipped)) == (hear(Nmea(), line(GGA)).readings, 1)
    assert (len(driver.fields), driver.open_ended) == (10, False)


GRAPH = """
gateway.name = "van"
source.gps = {{ driver = "nmea", port = "/dev/x", {keys} }}
source.air = {{ driver = "bme280" }}
node.mean = {{ type = "window", from = ["gps"], every = "2s" }}
node.twice = {{ type = "derive", from = ["gps", "air"], fields.x.expression = "gps.speed + temperature" }}
sink.home = {{ type = "homeassistant", url = "mqtt://127.0.0.1", from = ["gps", "mean", "twice"] }}
sink.log = {{ type = "file", path = "log.csv", from = ["gps"] }}
"""


def test_a_receiver_alone_looks_as_if_the_driver_knew_no_instruments(cli, tmp_path, capfd):
    seen = []
    for keys in ("baud = 9600", 'sentences = "position"'):
        (path := tmp_path / "graph.toml").write_text(GRAPH.format(keys=keys))
        cli("run", path, "--simulate", "--fast", "--wire", "--duration", "3s")
        shown = capfd.readouterr().out
        assert "latitude" in shown
        seen.append(
            (sorted(set(re.findall("[g-z][a-z_]{2,}[g-z]", shown))), parse_graph(path.read_text()).worst_case_bytes)
        )
    assert seen[0] == seen[1]


def test_a_name_that_another_source_has_is_an_instruments_only_once_it_is_named():
    graph = GRAPH.replace("+ temperature", "+ gps.temperature")
    with pytest.raises(InvalidGraph, match=r"add fields\.temperature = {} to its table"):
        parse_graph(graph.format(keys="baud = 4800"))
    assert parse_graph(graph.format(keys="fields.temperature = {}")).sources[0].fields["temperature"].unit == "°C"


@pytest.mark.parametrize(
    ("come", "names"), [(["heel"], {"rudder"}), (["heel", "fix"], {"rudder", "latitude", "longitude"})]
)
def test_a_position_is_owed_only_once_a_receiver_has_spoken(come, names):
    graph = parse_graph(GRAPH.format(keys="fields.rudder.optional = false"))
    assert owed(graph.sources[0].fields, come).keys() == names


def test_instruments_alone_owe_no_position():
    assert heard(GGA, sentences="instruments").readings == []
    assert all(field.optional for field in Nmea(sentences="instruments").fields.values())


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(SOUND), st.sampled_from(["", "s:a,c:1700000000"])), max_size=4), NOISE)
def test_sentences_read_the_same_whole_byte_by_byte_and_after_noise(sent, noise):
    frames = [line(*each) for each in sent]
    assert_same_however_it_comes(lambda: Nmea(sentences="all"), frames, noise + b"\r\n?\r\n")


@settings(max_examples=80)
@given(st.sampled_from(SOUND), st.integers(1, 20), st.text("0123456789.-+eanifCBW ,", max_size=30))
def test_any_damaged_cell_gives_finite_numbers_or_a_bad_frame(body, at, damage):
    cells = body.split(",")
    cells[1 + at % (len(cells) - 1)] = damage
    got = heard(",".join(cells))
    assert all(abs(value) < 1e20 for values in got.readings for value in values.values())
