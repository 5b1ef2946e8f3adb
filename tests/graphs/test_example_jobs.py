"""Each job in graphs/, tested as a user would test a graph of their own."""

import asyncio
from datetime import datetime
from itertools import pairwise

import pytest

from support.gateway import VirtualRun, readings_in
from support.shared import ROOT
from tickgate.config.graph import load_graph
from tickgate.sim.drills.faults import BadFault
from tickgate.sim.estimate.costs import estimate
from tickgate.testing import simulate

GRAPHS = ROOT / "graphs"


@pytest.mark.parametrize("graph", sorted(GRAPHS.glob("*.toml")), ids=lambda path: path.stem)
def test_it_has_no_warning(graph):
    assert load_graph(graph).warnings == []


def test_greenhouse_the_frost_alarm_skips_the_window():
    values = {"air.temperature": {"0s": 8, "205s": 1.5, "6m": 4}, "outside.temperature": -3}
    run = simulate(GRAPHS / "greenhouse.toml", "595s", values=values)
    alarms = run.records("home", stream="frost")
    assert [(alarm["time"][14:19], alarm["values"]) for alarm in alarms] == [
        ("03:30", {"frost": True}),
        ("06:00", {"frost": False}),
    ]
    assert run.values("home", "temperature", "air", "minute")[2:5] == pytest.approx([8, 4.75, 1.5], abs=0.01)
    assert run.values("home", "delta")[::4] == [11, 4.5, 7]
    assert (run.values("history", "low")[-1], run.values("history", "high")[-1]) == (1.5, 8)
    for source in ("air", "co2", "light", "soil", "outside"):
        assert len(run.records("home", source, "minute")) == 10
        assert len([r for r in run.records("nas", source) if "stream" not in r]) == 60


def test_solar_gives_five_minute_statistics_within_the_sims_allowance():
    values = {"battery.battery_voltage": {"0s": 12.0, "150s": 13.0}, "charger.panel_power": 600}
    run = simulate(GRAPHS / "solar.toml", "599s", values=values)
    assert run.values("history", "solar")[0] == 0.05
    assert run.values("history", "battery_voltage")[::400] == [12, 13]
    first, _ = run.records("cloud", "battery", "five_minutes")
    stats = first["stats"]["battery_voltage"]
    assert (stats["min"], first["values"]["battery_voltage"], stats["max"]) == pytest.approx((12, 12.5, 13), abs=0.01)
    assert [set(r["values"]) for r in run.records("cloud", "charger", "five_minutes")] == [
        {"panel_power", "yield_today", "charge_state"}
    ] * 2
    assert estimate(load_graph(GRAPHS / "solar.toml"), 600).sinks["cloud"].wire_bytes_a_month < 25e6


def test_weather_has_each_minutes_gust_and_counts_each_tip_of_the_bucket():
    values = {"wind.rate": {"0s": 18, "80s": 72, "88s": 18}, "rain.rate": {"0s": 0, "20s": 72}, "rain.total": 1.0}
    values["vane.direction"] = {"0s": 337.5, "29s": 22.5}
    run = simulate(GRAPHS / "weather.toml", "181s", values=values)
    across_north, steady = run.values("log", "direction")[:2]
    assert (min(across_north, 360 - across_north), steady) == pytest.approx((0, 22.5), abs=0.01)
    assert run.values("log", "gust")[:3] == [18, 72, 18]
    assert (run.values("history", "top_gust")[-1], run.values("history", "rain_today")[-1]) == (72, 1.0)


@pytest.mark.parametrize(("faults", "minutes"), [("", 8), ("set tank.distance=0.9 at 33m", 3)])
def test_watering_runs_once_at_dawn_and_stops_for_a_low_tank(tmp_path, faults, minutes):
    graph = tmp_path / "watering.toml"  # Where a simulation begins at 05:30.
    graph.write_text((GRAPHS / graph.name).read_text().replace("[gateway]", '[gateway]\ntimezone = "Asia/Kolkata"'))
    run = simulate(graph, "45m", faults=f"set flow.rate=1 at 30m for {minutes}m\n{faults}")
    states = [(r["time"][14:16], r["values"]["on"]) for r in run.records("history", "pump")]
    assert [now for was, now in pairwise(states) if was[1] != now[1]] == [("30", True), (f"{30 + minutes}", False)]
    assert run.values("history", "litres_today")[-1] == pytest.approx(minutes, abs=0.1)
    assert run.values("phone", "tank_low").count(True) == bool(faults)


def home_energy():
    """With an inverter that gives only its counter at night, and a meter that sends seldom."""
    text = (GRAPHS / "home_energy.toml").read_text().replace('driver = "sml"', 'driver = "sml"\nsim.every = "5s"')
    return text.replace('driver = "sunspec"', 'driver = "sunspec"\nsim.maker = "sma"')


def test_home_energy_finds_the_own_use_and_heats_water_only_on_a_surplus(tmp_path):
    (graph := tmp_path / "home_energy.toml").write_text(home_energy())
    values = {
        "grid.power": {"0s": -900, "5m": -2000, "7m": -1000, "11m": 300},
        "grid.energy_import": {"0s": 900, "5m": 930},
    }
    values |= {"grid.energy_export": {"0s": 500, "5m": 600}, "inverter.energy": {"0s": 7000, "5m": 7250}}
    run = simulate(graph, "725s", values=values)
    assert run.records("home", "house")[-1]["values"] == {"own_use": 0.15, "used": 0.18}
    states = [(r["time"][14:16], r["values"]["on"]) for r in run.records("home", "water_heater")]
    assert [now for was, now in pairwise(states) if was[1] != now[1]] == [("06", True), ("12", False)]


def test_home_energy_has_no_problem_when_night_falls():
    async def script(run):
        inverter = run.machine.devices["inverter"].world.script
        for minute in range(8):
            inverter["power"] = 300 * (minute < 2)
            await asyncio.sleep(60)
            assert run.gateway.problems() == [], minute

    records = VirtualRun(home_energy()).play(script).records
    assert {"used", "heat"} <= {name for record in records for name in record["values"]}


def test_metering_a_dead_meter_costs_the_others_nothing():
    run = simulate(GRAPHS / "metering.toml", "899s", faults="unplug flat_7", values={"flat_1.energy_import": 1500})
    counts = {n: len(run.values("live", "power", f"flat_{n}")) for n in range(1, 13)}
    assert counts == {n: 0 if n == 7 else 60 for n in range(1, 13)}
    assert len(run.values("live", "power_import", "grid")) == 60
    assert (len(run.records("bills")), run.values("bills", "energy_import", "flat_1")) == (12, [1500])


def test_air_quality_loses_no_minute_while_the_wifi_comes_and_goes():
    run = simulate(GRAPHS / "air_quality.toml", "1199s", faults="cut cloud at 1m for 3m every 5m")
    assert [len(run.records("cloud", source)) for source in ("dust", "co2", "air")] == [20] * 3
    assert readings_in(run.records("cloud"), "pm2_5") == len(run.values("scrape", "pm2_5")) > 1100


def test_boat_has_a_point_every_ten_seconds_through_an_outage():
    run = simulate(GRAPHS / "boat.toml", "5m", faults="cut shore for 4m")
    times = [record["time"] for record in run.records("shore") if "latitude" in record["values"]]
    assert 30 <= len(times) <= 31
    assert {round((b - a).total_seconds()) for a, b in pairwise(sorted(map(datetime.fromisoformat, times))[:30])} == {
        10
    }
    assert run.books["sources"]["gps"]["read"] > 10 * 290


def test_machine_counts_each_line_in_its_second_and_reports_a_stop_at_once():
    run = simulate(GRAPHS / "machine.toml", "10s", faults="set rig.running=0 at 4.5s for 1s")
    assert [r["stats"]["vibration"]["count"] for r in run.records("plant", "rig", "second")][1:9] == [200] * 8
    changes = [(r["time"][17:21], r["values"]["running"]) for r in run.records("plant") if "running" in r["values"]]
    assert changes == [("00.1", 1), ("04.5", 0), ("05.5", 1)]
    assert len(run.values("plant", "power")) == 10


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"values": {"air.temprature": 1}}, 'did you mean "temperature"'),
        ({"values": {"aer.temperature": 1}}, 'did you mean "air"'),
        ({"faults": "set air.temperature=1,5"}, "decimal point"),
        ({"faults": "set air 5"}, "set air.temperature=-2"),
    ],
)
def test_a_script_that_names_nothing_is_refused(script, message):
    with pytest.raises(BadFault, match=message):
        simulate(GRAPHS / "greenhouse.toml", "1m", **script)
