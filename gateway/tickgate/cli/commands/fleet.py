"""`tickgate fleet`."""

import json
from pathlib import Path

import click

from tickgate.cli.arguments import JSON, STATE_DIR
from tickgate.cli.control import ask_or_exit
from tickgate.cli.views.fleet import fleet_view
from tickgate.cli.views.terminal import printable
from tickgate.service.process.state_folder import folder_in_use


@click.command()
@click.argument("words", nargs=-1)
@click.option("--forget", metavar="NAME", multiple=True, help="Stop expecting this gateway, until it is heard again.")
@click.option("--forget-silent", is_flag=True, help="Do that for every gateway that is silent.")
@JSON
@STATE_DIR
def fleet(
    words: tuple[str, ...], forget: tuple[str, ...], forget_silent: bool, as_json: bool, state_dir: Path | None
) -> None:
    """List or search a hub's gateways, worst first, or forget one.

    A gateway is listed if each of WORDS is in its name, state or version.

    \b
    tickgate fleet
    tickgate fleet north silent
    tickgate fleet --forget shed-7
    """
    forgets = bool(forget or forget_silent)
    if words and forgets:
        raise click.UsageError("a search cannot go with forgetting. Give --forget before each name.")
    answer = ask_or_exit(folder_in_use(state_dir), "fleet", search=" ".join(words), forget=forget, silent=forget_silent)
    if as_json:
        click.echo(json.dumps(answer, indent=2))
    elif forgets:
        click.echo(f"Forgot: {printable(', '.join(answer))}" if answer else "No gateway is silent.")
    else:
        click.echo(fleet_view(answer))
