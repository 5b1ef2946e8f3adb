"""Finding drivers by a word of their description, or by what they measure. A driver here is as `--json` prints it."""

import re
from collections.abc import Iterable
from typing import Any

from tickgate.readings.fields import Field
from tickgate.uplinks.homeassistant.classes import describe

# What people call a quantity, by the word that its fields or their Home Assistant class use.
_ALSO_CALLED = {
    "illuminance": "light lux brightness",
    "pm25": "dust particulates particles smoke",
    "distance": "level depth",
    "precipitation": "rain rainfall",
    "energy": "kwh electricity",
    "pressure": "barometer",
    "temperature": "thermometer",
    "moisture": "soil",
    "weight": "mass",
    "latitude": "gps gnss position",
}


def matching(drivers: Iterable[dict[str, Any]], text: str, quantities: Iterable[str] = ()) -> list[dict[str, Any]]:
    """Those that have every word of `text` and measure every quantity. A match in the name or summary comes first."""
    wanted = _words(text)
    found = [
        driver
        for driver in drivers
        if all(fields_measuring(driver, quantity) for quantity in quantities)
        and all(_is_in(word, _whole_text(driver)) or fields_measuring(driver, word) for word in wanted)
    ]
    return sorted(found, key=lambda each: -sum(_is_in(word, f"{each['name']} {each['summary']}") for word in wanted))


def fields_measuring(driver: dict[str, Any], quantity: str) -> list[str]:
    wanted = _words(quantity)
    return [each["name"] for each in driver["fields"] if wanted and all(_is_in(w, _names_for(each)) for w in wanted)]


def _names_for(field: dict[str, Any]) -> str:
    traits = describe(field["name"], Field(field["kind"], field["unit"]), 0.0, from_node=False) or {}
    text = f"{field['name']} {field['unit']} {traits.get('device_class') or ''}"
    return " ".join([text, *(_ALSO_CALLED.get(word, "") for word in _words(text))])


def _whole_text(driver: dict[str, Any]) -> str:
    roles = filter(None, [driver, driver["output"]])
    text = " ".join(role[key] for role in roles for key in ("name", "bus", "summary", "notes"))
    return text + " output" * bool(driver["output"])


def _is_in(word: str, text: str) -> bool:
    """A word of three letters or more may be the start of one. A part's number is also found without its hyphen."""
    known = [*_words(text), *_words(re.sub(r"(?<=\w)[-_.](?=\w)", "", text))]
    return word in known or (len(word) > 2 and any(each.startswith(word) for each in known))


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold().replace("₂", "2"))
