"""The curve of a PT100 or PT1000 probe, from IEC 60751. A ratio is its resistance over that at 0 °C."""

COLDEST_C, HOTTEST_C = -201, 851  # A degree past the curve's ends.

_A, _B, _C = 3.9083e-3, -5.775e-7, -4.183e-12


def ratio_at(celsius: float) -> float:
    return 1 + _A * celsius + _B * celsius**2 + (_C * (celsius - 100) * celsius**3 if celsius < 0 else 0)


def celsius_at(ratio: float) -> float:
    celsius = 0.0
    for _ in range(12):  # The curve is nearly straight, so each round leaves at most a quarter of the error.
        celsius += (ratio - ratio_at(celsius)) / _A
    return celsius
