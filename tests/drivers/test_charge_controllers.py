"""The profiles of EPEver and Renogy, and the Senseair S8, against models that were written without them."""

import pytest

from support.epever_model import EpeverModel
from support.modbus_units import Memory, Modelled, poll
from support.renogy_model import RenogyModel
from support.world import FakeWorld
from tickgate.config.catalogue import load_driver
from tickgate.kit import ModbusException
from tickgate_drivers.senseair_s8.sim import SenseairS8Model

BOTH = {"pv_voltage": 71.5, "pv_current": 10.5, "pv_power": 750, "battery_voltage": 25.4, "state_of_charge": 81}
BOTH |= {"load_voltage": 25.3, "load_current": 27.5, "load_power": 696, "energy_generated": 1_234_560}
BOTH |= {"battery_temperature": -1, "controller_temperature": -12, "energy_generated_today": 870}
BOTH |= {"energy_consumed_today": 310}


def device(model, script, **keys):
    return Modelled(model(FakeWorld(script, options={"unit_id": 1}), **keys))


def test_an_epever_in_frost_is_read_around_its_holes_with_both_halves_of_each_number_together():
    script = BOTH | {"battery_current": -1.5, "charging_current": 26, "charging_power": 660.4, "energy_consumed": 9e5}
    driver = load_driver("epever")()
    planned = driver._known_requests()
    values = poll(driver, device(EpeverModel, script, refuse_gaps=True))
    assert values == script | {
        "charging_state": 2,
        "charging_state_name": "boost",
        "battery_status": "normal",
        "faults": "none",
    }
    assert driver._known_requests() == planned
    assert (4, 0x331B, 2) in planned


def test_an_epever_would_refuse_function_3():
    with pytest.raises(ModbusException, match="exception 2"):
        poll(load_driver("modbus")(registers=load_driver("renogy")().registers), device(EpeverModel, {}))


def test_a_renogy_in_frost_is_read_with_the_requests_of_its_own_app():
    script, driver = (
        BOTH | {"battery_current": 28.25, "charging_state": 5, "model": "RNG-CTRL-WND10"},
        load_driver("renogy")(),
    )
    derived = {"charging_state_name": "float", "load_on": True, "faults": "none"}
    assert poll(driver, device(RenogyModel, script)) == script | derived
    assert (driver.unit_id, driver._known_requests()) == (0xFF, [(3, 0x0C, 8), (3, 0x100, 34)])


@pytest.mark.parametrize("bit", range(7))
def test_an_s8_with_a_fault_gives_no_co2(bit):
    values = poll(load_driver("senseair_s8")(), device(SenseairS8Model, {"status": 1 << bit, "co2": 500}))
    assert (values["co2"], values["status"]) == (None, 1 << bit)
    assert not values["faults"].startswith(("none", "bit"))


def test_an_s8_only_reads_and_a_negative_value_is_not_65000():
    sensor = Memory(bytes.fromhex("0000 0000 0001 fff6"))
    assert poll(load_driver("senseair_s8")(), sensor)["co2"] == -10
    assert sensor.requests == [(4, 0, 4)]
