"""`tickgate drivers`."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import click

from tickgate.cli.arguments import JSON, find_driver
from tickgate.cli.completion import any_driver_names
from tickgate.cli.views.terminal import columns, printable

_Named = tuple[str, Any]
_FIELDS_SHOWN = 6
_NO_MATCH = ". Try other words, or see docs/guide/adding-a-device.md"


@click.command()
@click.argument("name", required=False, shell_complete=any_driver_names)
@click.argument("words", nargs=-1)
@click.option("--search", metavar="WORDS", default="", help="Search, even for a word that is a driver's name.")
@click.option("--measures", metavar="QUANTITY", multiple=True, help="Only drivers with such a field. May be repeated.")
@JSON
def drivers(name: str | None, words: tuple[str, ...], search: str, measures: tuple[str, ...], as_json: bool) -> None:
    """List or search the drivers of sources and outputs, or show one driver's options and fields.

    \b
    tickgate drivers
    tickgate drivers bme280
    tickgate drivers solar charger
    tickgate drivers --measures co2 --measures humidity
    """
    from tickgate.cli.driver_search import fields_measuring, matching
    from tickgate.config import catalogue
    from tickgate.config.toml.problems import suggest

    text, names = " ".join([name or "", *words, search]).strip(), catalogue.driver_names()
    if name and not (words or search or measures) and (catalogue.driver_file(text) or _is_installed(text)):
        described = _describe(text)
        click.echo(json.dumps(described, indent=2) if as_json else _details(described))
        return
    listed = matching(_describe_each(names), text, measures)
    if not listed:
        wanted = " and ".join(f'"{printable(each)[:80]}"' for each in (text, *measures) if each)
        raise click.UsageError(f"no driver matches {wanted}{suggest(text, names) or _NO_MATCH}")
    rows = []
    for driver in listed:
        rows.append((driver["name"], driver["bus"], _summary(driver)))
        rows += [("", "", _some(fields_measuring(driver, quantity))) for quantity in measures]
    click.echo(json.dumps(listed, indent=2) if as_json else columns(rows))


def _is_installed(name: str) -> bool:
    from tickgate.config import catalogue
    from tickgate.config.toml.locate import fold

    return fold(name) in map(fold, catalogue.driver_names())


def _describe_each(names: Iterable[str]) -> Iterator[dict[str, Any]]:
    """A driver that is broken is named on standard error, and hides no other."""
    for name in names:
        try:
            yield _describe(name)
        except click.ClickException as error:
            error.show()


def _some(fields: list[str]) -> str:
    return f"  {', '.join(fields[:_FIELDS_SHOWN])}" + ", …" * (len(fields) > _FIELDS_SHOWN)


def _describe(name: str) -> dict[str, Any]:
    """Its source's facts, or its output's if `source` is false. `output` has those of its output, if it has one."""
    from tickgate.config.describe import describe_driver
    from tickgate.config.plugins import BrokenPlugin
    from tickgate.observability.tracebacks import explain

    source, output = _find(name)
    try:
        as_source, as_output = (describe_driver(*found) if found else {} for found in (source, output))
    except (Exception, SystemExit) as error:  # This runs the driver's own code, and imports its model.
        cause = error if isinstance(error, BrokenPlugin) else f"it raised {explain(error)}"
        raise click.ClickException(printable(f'driver "{name}": {cause}')) from None
    return (as_source or as_output) | {"source": bool(source), "output": as_output or None}


def _find(name: str) -> tuple[_Named | None, _Named | None]:
    """The driver of sources and the driver of outputs that have the name. There is at least one."""
    from tickgate.config import catalogue
    from tickgate.config.plugins import BrokenPlugin, UnknownPlugin
    from tickgate.config.toml.locate import fold
    from tickgate.config.toml.problems import suggest
    from tickgate.kit.drivers import read_mode_of

    file, folded = catalogue.driver_file(name), fold(name.strip())
    if file:
        found = find_driver(name)
        return (None, found) if read_mode_of(found[1]) == "output" else (found, None)
    both: list[_Named | None] = []
    for plugins in (catalogue.DRIVERS, catalogue.OUTPUTS):
        try:
            both.append((folded, plugins.load(name)))
        except UnknownPlugin as error:
            if both == [None]:
                raise click.UsageError(f"{error}{suggest(name.strip(), catalogue.driver_names())}") from None
            both.append(None)
        except BrokenPlugin as error:
            raise click.ClickException(str(error)) from None
    return both[0], both[1]


def _summary(driver: dict[str, Any]) -> str:
    if not driver["source"]:
        return f"An output. {driver['summary']}"
    return str(driver["summary"] + " Also an output." * bool(driver["output"]))


def _details(driver: dict[str, Any]) -> str:
    parts = [_role(driver, is_output=False)] if driver["source"] else []
    parts += [_role(driver["output"], is_output=True)] if driver["output"] else []
    return "\n\n".join(parts)


def _role(driver: dict[str, Any], is_output: bool) -> str:
    fields = [
        (f["name"], f["kind"], f["unit"], _span(f["min"], f["max"]), "optional" * ("optional" in f))
        for f in driver["fields"]
    ]
    rest = ["\nFields", columns(fields, "  ") or "  whatever the device, or the graph file, names"]
    if is_output:
        rest = ["Every output also has the keys of its rule and limits: see docs/reference/outputs.md."]
    return "\n".join(
        [
            f"{driver['name']} ({driver['bus']}){', as an output' * is_output}: {driver['summary']}",
            *filter(None, [driver["notes"]]),
            *[f"Checked against {driver['checked_against']}."] * (driver["bus"] != "gateway"),
            "\nOptions",
            _options(driver["options"]),
            *rest,
            *(["\nKeys of `sim`, beside `values`", _options(driver["sim"])] if driver["sim"] else []),
        ]
    )


def _options(options: list[dict[str, Any]]) -> str:
    rows = [(o["name"], "required" if o["required"] else o["default"] or "", o["help"]) for o in options]
    return columns(rows, "  ")


def _span(low: float | None, high: float | None) -> str:
    if low is None:
        return "" if high is None else f"up to {high:g}"
    return f"from {low:g}" if high is None else f"{low:g} to {high:g}"
