"""The quick way to add one number to a series' statistics, against the general one."""

import pytest

from tickgate.readings import Stats


@pytest.mark.parametrize(
    "first", [Stats.of(2.5), Stats.of(350, "angle"), Stats.of("open"), Stats(3, 2, 6, 1, 3)], ids=repr
)
def test_adding_a_number_is_absorbing_its_statistics(first):
    quick, general = first.copy(), first.copy()
    for value in 7, -1.5, 3:
        quick.add_number(value)
        general.absorb(Stats.of(value))
        assert quick == general
