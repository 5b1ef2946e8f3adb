"""What the shell offers at a Tab. A graph file that cannot be read offers nothing."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tickgate.cli.arguments import found_graph

if TYPE_CHECKING:
    from tickgate.config.edit.drafts import Drafts


def completion_script(shell: str) -> str:
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    return completer(click.get_current_context().find_root().command, {}, "tickgate", "_TICKGATE_COMPLETE").source()


def driver_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tickgate.config.catalogue import DRIVERS

    return _starting(typed, DRIVERS.names())


def any_driver_names(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Of outputs too."""
    from tickgate.config import catalogue

    return _starting(typed, catalogue.driver_names())


def type_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tickgate.config.catalogue import BY_SECTION

    return _starting(typed, BY_SECTION[str(context.command.name)].names())


def part_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return _starting(typed, _draft(context).parts())


def source_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return _starting(typed, [name for name, section in _draft(context).parts().items() if section.lower() == "source"])


def output_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return _starting(typed, [name for name, section in _draft(context).parts().items() if section.lower() == "output"])


SOURCES = click.argument("sources", metavar="[SOURCE]...", nargs=-1, shell_complete=source_names)


def new_keys(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tickgate.config.edit.keys import declared_keys

    table = dict.fromkeys(("driver", "type"), context.params.get("kind"))
    return _starting(typed, [f"{key}=" for key in declared_keys(str(context.command.name), table, Path())])


def settings(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from tickgate.config.edit.edits import BadEdit
    from tickgate.config.edit.keys import SETTINGS, declared_keys

    drafts, (name, dot, _) = _draft(context), typed.rpartition(".")
    with suppress(BadEdit):
        if dot:
            draft, path, _ = drafts.locate(name)
            keys = declared_keys(path[0].lower() if path else "", draft.table(path), draft.path.parent)
            return _starting(typed, [f"{name}.{key}=" for key in keys])
    return _starting(typed, [f"{each}." for each in (*drafts.parts(), *SETTINGS)])


def _draft(context: click.Context) -> "Drafts":
    from tickgate.config.edit.drafts import Drafts
    from tickgate.config.toml.problems import InvalidGraph

    with suppress(InvalidGraph):
        if graph := found_graph(context.params.get("graph")):
            return Drafts(graph)
    return Drafts(Path(), "")


def _starting(typed: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith(typed)]
