"""Making and changing a graph file."""

from collections.abc import Callable
from pathlib import Path

import click

from tickgate.cli import completion
from tickgate.cli.arguments import GRAPH_OPTION, JSON, LOCAL_GRAPH, STATE_DIR, required_graph


def _pairs(_context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]) -> list[tuple[str, str]]:
    """KEY=VALUE, also with spaces around the = or in its place."""
    pairs, left = [], list(words)
    while left and not _context.resilient_parsing:
        key, equals, value = left.pop(0).partition("=")
        if not equals:
            rest = left[1:] if left[:1] == ["="] else left
            if not rest or (rest is left and len(words) > 2):
                raise click.BadParameter(f'"{key}" has no value. Write KEY=VALUE, in quotes if the value has spaces')
            value, *left = rest
        pairs.append((key.strip(), value))
    return pairs


def _edits_graph(command: Callable[..., None]) -> Callable[..., None]:
    return GRAPH_OPTION(STATE_DIR(command))


_KEYS = click.argument("keys", metavar="[KEY=VALUE]...", nargs=-1, callback=_pairs, shell_complete=completion.new_keys)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), default=LOCAL_GRAPH)
@click.option("--name", help="Names the gateway in records and topics. By default the host name.")
def init(file: Path, name: str | None) -> None:
    """Start a graph file, by default graph.toml in this folder.

    \b
    tickgate init
    tickgate init shed.toml --name shed
    """
    from tickgate.cli.editing import start_graph

    start_graph(file, name)


@click.group()
def add() -> None:
    """Add a source, a node or a sink.

    As with every change, the result is checked first, comments are kept, and a running gateway takes it up.
    """


def _add(
    section: str, name: str, kind: str, keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None
) -> None:
    from tickgate.cli.editing import editing

    with editing(required_graph(graph), state_dir) as draft:
        draft.add(section, name, {"driver" if section == "source" else "type": kind}, keys)


@add.command("source")
@click.argument("name")
@click.argument("kind", metavar="DRIVER", shell_complete=completion.driver_names)
@_KEYS
@_edits_graph
def add_source(name: str, kind: str, keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None) -> None:
    """Add a device. `tickgate drivers DRIVER` lists its keys.

    \b
    tickgate add source air bme280 address=0x77 every=30s
    tickgate add source rig lines port=/dev/ttyACM0 fields.door.kind=state
    """
    _add("source", name, kind, keys, graph, state_dir)


@add.command("node")
@click.argument("name")
@click.argument("kind", metavar="TYPE", shell_complete=completion.type_names)
@_KEYS
@_edits_graph
def add_node(name: str, kind: str, keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None) -> None:
    """Add a window, an alarm or another step between sources and sinks.

    \b
    tickgate add node minute window every=1m from=air,rig
    """
    _add("node", name, kind, keys, graph, state_dir)


@add.command("sink")
@click.argument("name")
@click.argument("kind", metavar="TYPE", shell_complete=completion.type_names)
@_KEYS
@_edits_graph
def add_sink(name: str, kind: str, keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None) -> None:
    """Add an uplink. With no `from`, it takes every source.

    \b
    tickgate add sink cloud mqtt url=mqtt://broker.local
    tickgate add sink log file path=minutes.csv from=minute
    """
    _add("sink", name, kind, keys, graph, state_dir)


@click.command("set", context_settings={"ignore_unknown_options": True})  # A value may be a negative number.
@click.argument(
    "keys", metavar="NAME.KEY=VALUE...", nargs=-1, required=True, callback=_pairs, shell_complete=completion.settings
)
@_edits_graph
def set_keys(keys: list[tuple[str, str]], graph: Path | None, state_dir: Path | None) -> None:
    """Change keys, all at once or not at all.

    \b
    tickgate set air.every=5s
    tickgate set gateway.name=shed cloud.from=minute,rig
    """
    from tickgate.cli.editing import editing

    with editing(required_graph(graph), state_dir) as draft:
        for key, value in keys:
            draft.set(*draft.locate(key), value)


@click.command()
@click.argument("names", metavar="NAME[.KEY]...", nargs=-1, required=True, shell_complete=completion.part_names)
@_edits_graph
def remove(names: tuple[str, ...], graph: Path | None, state_dir: Path | None) -> None:
    """Remove a source, node or sink, or put one key back to its default.

    A sink's backlog stays in the spool, under its name.

    \b
    tickgate remove air.every
    tickgate remove rig
    """
    from tickgate.cli.editing import editing

    with editing(required_graph(graph), state_dir) as draft:
        draft.remove_all(names[1:] if names[0] in ("source", "node", "sink") and names[1:] else names)


@click.command()
@click.argument("name", metavar="[NAME[.KEY]]", required=False, shell_complete=completion.part_names)
@GRAPH_OPTION
@JSON
def show(name: str | None, graph: Path | None, as_json: bool) -> None:
    """Print the graph file, or a part of it, with passwords hidden.

    \b
    tickgate show
    tickgate show air --json
    """
    from tickgate.cli.editing import show_graph

    show_graph(required_graph(graph), name, as_json)


@click.command()
@click.argument("key", metavar="NAME.KEY", shell_complete=completion.part_names)
@_edits_graph
def secret(key: str, graph: Path | None, state_dir: Path | None) -> None:
    """Keep a password or token out of the graph file. It asks for it, or reads it from stdin.

    It goes in the folder `secrets` beside the graph file, and the service restarts to get it.

    \b
    tickgate secret cloud.password
    """
    from tickgate.cli.editing import keep_secret

    keep_secret(required_graph(graph), state_dir, key)
