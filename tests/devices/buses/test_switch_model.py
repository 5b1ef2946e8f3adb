"""The simulated TCA9548A."""

import pytest

from support.shared import vectors
from tickgate.devices.buses.i2c.sim_switch import SwitchModel


@pytest.mark.parametrize("case", vectors("tca9548a"))
def test_a_mask_takes_effect_at_the_stop(case):
    switch, mask = SwitchModel(None), bytes.fromhex(case["expect"]["write"])
    switch.write(mask)
    assert (switch.read(1), switch.open_channels) == (mask, 0)
    switch.stop()
    assert switch.open_channels == 1 << case["input"]["channel"]


def test_a_sensors_probe_opens_channels_and_an_empty_write_does_not():
    switch = SwitchModel(None, left_open=0x08)
    for data, mask in (b"", 0x08), (b"\xd0", 0xD0), (b"\xf4\x25", 0x25):
        switch.write(data)
        switch.stop()
        assert switch.open_channels == mask
