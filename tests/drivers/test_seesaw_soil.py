import pytest

from support.chips import Bench
from tickgate.kit import DeviceError
from tickgate_drivers.seesaw_soil.driver import SeesawSoil
from tickgate_drivers.seesaw_soil.sim import SeesawSoilModel


@pytest.mark.parametrize("celsius", [21, 0, -0.5])
@pytest.mark.parametrize("every", [2, 3])
def test_a_wrong_first_bit_never_shows(every, celsius):
    bench = Bench(SeesawSoil(), SeesawSoilModel, {"moisture": 750, "temperature": celsius}, glitch_every=every)
    assert [bench.measure() for _ in range(4)] == [{"moisture": 750, "temperature": celsius}] * 4


def test_it_gives_up_after_five_bad_counts():
    bench = Bench(SeesawSoil(), SeesawSoilModel, glitch_every=1)
    with pytest.raises(DeviceError, match="no moisture in 5 tries"):
        bench.measure()
    assert bench.writes == ["0f10"] * 5


@pytest.mark.parametrize("sent", ["ffffffff", "7fffffff", "02eeffff"])
def test_a_temperature_that_was_not_answered_is_no_number(sent):
    bench = Bench(SeesawSoil(), SeesawSoilModel)
    bench.measure()
    bench.chip.read = lambda count: bytes.fromhex(sent if count == 4 else "02ee")
    assert bench.measure() == {"moisture": 750, "temperature": None}


def test_another_seesaw_board_is_refused_and_another_chip_on_this_one_is_not():
    assert Bench(SeesawSoil(), SeesawSoilModel, chip=0x87).measure(moisture=400)["moisture"] == 400
    with pytest.raises(DeviceError, match="not Adafruit's product 4026"):
        Bench(SeesawSoil(), SeesawSoilModel, product=4991).measure()
