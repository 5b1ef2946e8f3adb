"""`tickgate set`."""

from pathlib import Path

import click

from tickgate.cli.arguments import GRAPH_OPTION, STATE_DIR, key_value_pairs, required_graph
from tickgate.cli.completion import settings


@click.command("set", context_settings={"ignore_unknown_options": True})  # A value may be a negative number.
@click.argument(
    "keys", metavar="NAME.KEY=VALUE...", nargs=-1, required=True, callback=key_value_pairs, shell_complete=settings
)
@GRAPH_OPTION
@STATE_DIR
def set_keys(keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None) -> None:
    """Change keys, all at once or not at all.

    \b
    tickgate set air.every=5s
    tickgate set gateway.name=shed cloud.from=minute,rig
    tickgate set vars.site=north
    """
    from tickgate.cli.graph_file import editing

    with editing(required_graph(graph), state_dir) as drafts:
        for key, value in keys:
            drafts.set(key, value)
