import asyncio

import pytest

from tickgate.kit import BadFrame, DeviceError, NoReply, OptionError
from tickgate_drivers.bme280.driver import Bme280
from tickgate_drivers.sht3x.driver import Sht3x

CALIBRATED = {"0xd0": "60", "0x88": "606d00673200a08c00d6d00b00200000f9ff003000d08813004b", "0xe1": "6001001400001e"}


class Chip:
    def __init__(self, registers=None, reply=""):
        self.memory, self.reply, self.writes = bytearray(256), bytes.fromhex(reply), []
        for start, text in (registers or {}).items():
            self.memory[int(start, 16) : int(start, 16) + len(text) // 2] = bytes.fromhex(text)

    async def write(self, data):
        self.writes.append(data.hex())

    async def read(self, count):
        return self.reply[:count]

    async def read_register(self, register, count):
        return bytes(self.memory[register : register + count])

    async def sleep(self, seconds):
        pass


def measure(driver, chip):
    asyncio.run(driver.setup(chip))
    return asyncio.run(driver.read(chip))


def test_sht3x_turns_its_heater_off_before_it_measures():
    chip = Chip(reply="beef92beef92")
    measure(Sht3x(), chip)
    assert chip.writes == ["3066", "2400"]


@pytest.mark.parametrize(
    ("data", "missing"),
    [
        ("8000008100007000", {"pressure"}),
        ("5000008100008000", {"humidity"}),
        ("5000008000007000", {"temperature", "pressure", "humidity"}),
    ],
)
def test_bme280_gives_none_for_what_was_not_measured(data, missing):
    values = measure(Bme280(), Chip(CALIBRATED | {"0xf7": data}))
    assert {name for name, value in values.items() if value is None} == missing


@pytest.mark.parametrize(
    ("registers", "error", "words"),
    [
        ({"0x88": "00" * 26}, BadFrame, "blank"),
        ({"0x88": "ff" * 26}, BadFrame, "blank"),
        ({"0xe1": "00" * 7}, BadFrame, "blank"),
        ({"0xd0": "62"}, DeviceError, "0x62"),
        ({"0xf3": "08"}, NoReply, "still measuring"),
    ],
)
def test_bme280_faults_are_errors_and_not_numbers(registers, error, words):
    with pytest.raises(error, match=words):
        measure(Bme280(), Chip(CALIBRATED | registers))


@pytest.mark.parametrize("driver", [Bme280, Sht3x])
def test_an_address_that_the_chip_cannot_have_is_refused(driver):
    with pytest.raises(OptionError, match="cannot be at 0x4c"):
        driver(address=76)
