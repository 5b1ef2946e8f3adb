"""`tickgate status`."""

import json
from pathlib import Path

import click

from tickgate.cli.arguments import JSON, STATE_DIR
from tickgate.cli.control import ask_or_exit
from tickgate.cli.views.status import full_view
from tickgate.service.process.state_folder import folder_in_use


@click.command()
@JSON
@STATE_DIR
def status(as_json: bool, state_dir: Path | None) -> None:
    """Show how each source, edge and sink of the running gateway is.

    \b
    tickgate status
    tickgate status --json
    """
    answer = ask_or_exit(folder_in_use(state_dir), "status", whole_fleet=as_json)
    click.echo(json.dumps(answer, indent=2) if as_json else full_view(answer))
