"""The secrets that are written in a sink's templates, so that what is shown can hide them."""

import json
from collections.abc import Iterator

from tickgate.net.http.shown import HIDDEN, NAMED_IN_TEXT, is_secret_name
from tickgate.uplinks.formats.templates import in_url

_LEAST_CHARACTERS = 4


def secrets_in(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from secrets_in(each, key)
    elif isinstance(value, list):
        for each in value:
            yield from secrets_in(each, name)
    elif is_secret_name(name) and not isinstance(value, bool):
        text = str(value)
        if len(text) >= _LEAST_CHARACTERS and "{" not in text.replace("{{", ""):
            yield text.replace("{{", "{").replace("}}", "}")


def secrets_in_body(payload: str | None, shape: object) -> set[str]:
    named = [{found["name"]: found["value"]} for found in NAMED_IN_TEXT.finditer(payload or "")]
    return {*secrets_in(shape), *secrets_in(named)}


def hide(text: str, secrets: set[str]) -> str:
    forms = {form for each in secrets for form in (each, in_url(each), json.dumps(each)[1:-1])}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, HIDDEN)
    return text
