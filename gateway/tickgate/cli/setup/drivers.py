"""The installed drivers, as a bus's setup asks for them."""

from contextlib import suppress

import click

from tickgate.cli.views.terminal import printable
from tickgate.config import catalogue
from tickgate.config.plugins import BrokenPlugin
from tickgate.kit.drivers import Driver, bus_name_of, twin_of


def name_broken_drivers() -> None:
    """For a command that goes on without them."""
    catalogue.working_drivers(lambda error: click.echo(printable(f"warning: {error}"), err=True))


def drivers_on(bus: str, *, outputs: bool = False) -> dict[str, type[Driver]]:
    drivers = _working_outputs() if outputs else catalogue.working_drivers()
    both = ((name, each) for name, driver in drivers.items() for each in (driver, twin_of(driver)))
    return {name: driver for name, driver in both if driver and bus_name_of(driver) == bus}


def _working_outputs() -> dict[str, type[Driver]]:
    drivers: dict[str, type[Driver]] = {}
    for name in catalogue.OUTPUTS.names():
        with suppress(BrokenPlugin):  # `check` names it, if the graph uses it.
            drivers[name] = catalogue.OUTPUTS.load(name)
    return drivers
