"""`tickgate rename`."""

import re
from pathlib import Path

import click

from tickgate.cli.arguments import GRAPH_OPTION, STATE_DIR
from tickgate.cli.completion import part_names


@click.command()
@click.argument("names", metavar="OLD NEW", nargs=-1, required=True, shell_complete=part_names)
@GRAPH_OPTION
@STATE_DIR
def rename(names: tuple[str, ...], graph: Path | None, state_dir: Path | None) -> None:
    """Rename a source, node, sink or output, and take all that it has stored along.

    Its state, backlog, history and Home Assistant entities go with it, and the graph's other tables get the new name.
    The gateway may be running or stopped.

    \b
    tickgate rename air greenhouse
    """
    from tickgate.cli.graph_file import explaining
    from tickgate.cli.moving.places import find_places
    from tickgate.cli.moving.rename import rename_part
    from tickgate.config.edit.keys import PARTS

    words = names[1:] if len(names) == 3 and names[0].lower() in PARTS else names
    if len(words) != 2:
        raise click.UsageError("give the old name and the new one, each in quotes if it has spaces")
    old, new = (re.sub(rf"(?i)^({'|'.join(PARTS)})\.", "", word.strip()) for word in words)
    places = find_places(graph, state_dir)
    with explaining(places.graph, "Nothing was renamed."):
        rename_part(places, old, new)
