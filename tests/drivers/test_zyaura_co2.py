import asyncio
from unittest.mock import AsyncMock

import pytest

from tickgate.kit import BadFrame, OptionError
from tickgate_drivers.zyaura_co2.driver import ZyauraCo2


def test_zero_humidity_means_no_sensor():
    assert ZyauraCo2().decode(bytes.fromhex("410000410d000000")) is None


@pytest.mark.parametrize("report", ["500200530d000000", "500200520d000001", "500200520d", ""])
def test_a_damaged_report_is_bad(report):
    with pytest.raises(BadFrame):
        ZyauraCo2().decode(bytes.fromhex(report))


def test_the_key_is_sent_as_a_feature_report():
    usb = AsyncMock()
    asyncio.run(ZyauraCo2(key="00 01 02 03 04 05 06 07").setup(usb))
    usb.set_report.assert_awaited_once_with(0x0300, bytes(range(8)))


@pytest.mark.parametrize("key", ["", "00", "z" * 16])
def test_a_key_that_is_not_eight_bytes_is_refused(key):
    with pytest.raises(OptionError, match="8 bytes"):
        ZyauraCo2(key=key)
