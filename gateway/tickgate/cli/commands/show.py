"""`tickgate show`."""

import json
from pathlib import Path
from typing import Any

import click

from tickgate.cli.arguments import GRAPH_OPTION, JSON, required_graph
from tickgate.cli.completion import part_names


@click.command()
@click.argument("name", metavar="[NAME[.KEY]]", required=False, shell_complete=part_names)
@GRAPH_OPTION
@JSON
def show(name: str | None, graph: Path | None, as_json: bool) -> None:
    """Print the graph file, or a part of it, with passwords hidden.

    \b
    tickgate show
    tickgate show air --json
    """
    import tomlkit

    from tickgate.cli.graph_file import explaining
    from tickgate.config.edit.drafts import Drafts
    from tickgate.config.edit.edits import BadEdit
    from tickgate.config.edit.secrets import hide_secrets
    from tickgate.config.toml.locate import fold

    graph = required_graph(graph)
    with explaining(graph, ""):
        drafts = Drafts(graph)
        _, path, key = drafts.locate(name) if name else (None, [], [])
        hide_secrets(drafts)
        shown: Any = drafts.joined()
        for at, step in enumerate(path or (["vars"] if name else [])):
            shown = shown.get(step if at else fold(step), {}) if isinstance(shown, dict) else shown
        for step in key:
            known = {fold(each): value for each, value in shown.items()} if isinstance(shown, dict) else {}
            if fold(step) not in known:
                raise BadEdit(f"{name} is not set, so it has its default")
            shown = shown.get(step, known[fold(step)])
    if as_json:
        click.echo(json.dumps(shown, indent=2, default=str))
    elif not name:
        others = [f"# ==> {draft.path} <==\n{draft.text}" for draft in drafts.all()[1:]]
        click.echo("\n\n".join(text.rstrip("\n") for text in (drafts.graph.text, *others)))
    elif isinstance(shown, dict):
        click.echo(
            "\n".join(f"{tomlkit.key(each).as_string()} = {_spell(each, value)}" for each, value in shown.items())
        )
    else:
        click.echo(shown if isinstance(shown, str) else _spell(key[-1], shown))


def _spell(key: str, value: Any) -> str:
    import tomlkit

    from tickgate.config.toml.locate import fold

    if isinstance(value, int) and fold(key) == "address":
        return f"{value:#04x}"
    row = tomlkit.array()  # Within one, a table is written inline.
    row.append(value)
    return row.as_string()[1:-1]
