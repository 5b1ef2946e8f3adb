"""Which graph file and which state folder belong together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click

from tickgate.cli.arguments import found_graph, required_graph
from tickgate.service.control.client import ControlError, NotRunning, ask
from tickgate.service.folders import SIMULATED_FOLDER
from tickgate.service.process import installed
from tickgate.service.process.graph_keeper import last_graph
from tickgate.service.process.state_folder import chosen_state_folder, default_state_folder, folder_in_use


class Refused(click.ClickException):
    """Its text gives the cause and the fix."""


class Places(NamedTuple):
    graph: Path
    folder: Path
    is_running: bool


def find_places(graph: Path | None, state_dir: Path | None) -> Places:
    """A folder that another graph runs in is never taken for this one's; one that it last ran in, only if named."""
    chosen, usual = chosen_state_folder(state_dir), folder_in_use(state_dir)
    roots = [chosen] if chosen else [default_state_folder(), installed.STATE_FOLDER]
    folders = dict.fromkeys([usual, *roots, *(root / SIMULATED_FOLDER for root in roots)])
    known = [places for folder in folders if (places := _graph_of(folder))]
    if graph is None and known and (chosen or not found_graph(None)) and os.access(known[0].graph, os.F_OK):
        return known[0]
    graph = required_graph(graph)
    if own := next((each for each in known if each.graph.resolve() == graph.resolve()), None):
        return own._replace(graph=graph)
    if not chosen and graph.resolve() == installed.GRAPH_FILE.resolve():
        usual = installed.STATE_FOLDER
    other = next((each for each in known if each.folder == usual), None)
    if other and (other.is_running or not chosen):
        raise Refused(f"{usual} holds the state of {other.graph}, not of {graph}. Give both -g and --state-dir.")
    if os.access(usual, os.F_OK) and not os.access(usual, os.R_OK | os.X_OK):
        raise Refused(f"{usual}: permission denied. Use sudo.")
    return Places(graph, usual, is_running=False)


@contextmanager
def explaining_files(outcome: str, about: Path | None = None) -> Iterator[None]:
    """Every failure ends by saying what has become of the command."""
    try:
        yield
    except Refused as error:
        raise Refused(f"{f'{about}: ' if about else ''}{error.message} {outcome}") from None
    except OSError as error:
        fix = " Use sudo." if isinstance(error, PermissionError) else ""
        raise Refused(f"{error.filename or 'the disk'}: {error.strerror}.{fix} {outcome}") from None


def give_to_owner_of(folder: Path, *files: Path) -> None:
    """What root makes in a state folder must be the gateway's."""
    if os.geteuid() == 0:
        facts = folder.stat()
        for file in files:
            with suppress(FileNotFoundError):
                os.lchown(file, facts.st_uid, facts.st_gid)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _graph_of(folder: Path) -> Places | None:
    try:
        return Places(Path(ask(folder, "identify")["graph_file"]), folder, is_running=True)
    except NotRunning:
        return Places(file, folder, is_running=False) if (file := last_graph(folder)[0]) else None
    except ControlError as error:
        if os.access(folder, os.X_OK):
            raise Refused(str(error)) from None
        return None
