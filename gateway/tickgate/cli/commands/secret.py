"""`tickgate secret`."""

import os
import re
import sys
from pathlib import Path

import click

from tickgate.cli.arguments import GRAPH_OPTION, STATE_DIR, required_graph
from tickgate.cli.completion import part_names
from tickgate.service.process import installed


@click.command()
@click.argument("key", metavar="NAME.KEY", shell_complete=part_names)
@GRAPH_OPTION
@STATE_DIR
def secret(key: str, graph: Path | None, state_dir: Path | None) -> None:
    """Keep a password or token out of the graph file. It asks for it, or reads it from stdin.

    It goes in the folder `secrets` beside the graph file, and the service restarts to get it.

    \b
    tickgate secret cloud.password
    """
    from tickgate.cli.graph_file import editing, is_service_graph
    from tickgate.config.edit.edits import BadEdit
    from tickgate.config.edit.keys import declared_keys
    from tickgate.config.edit.saving import write_atomically
    from tickgate.config.toml.locate import fold
    from tickgate.config.toml.problems import quote, suggest

    graph = required_graph(graph)
    is_the_services = is_service_graph(graph)
    with editing(graph, state_dir, reloads=not is_the_services) as drafts:
        draft, path, steps = drafts.locate(key)
        if not path or fold(path[0]) == "vars":
            raise BadEdit("a var is no place for a secret. Name the key that needs it, as in cloud.password")
        table = draft.table(path)
        keys = declared_keys(fold(path[0]), table, draft.path.parent)
        kinds = [each.removesuffix("_env") for each in keys if each.endswith("_env")]
        kind = fold(".".join(steps)).removesuffix("_file")
        if kind not in kinds:
            raise BadEdit(f"{quote(path[-1])} has no secret {quote(kind)}{suggest(kind, kinds)}")
        file = Path(installed.SECRETS_FOLDER, re.sub(r"[^\w-]", _escape, f"{path[-1]}-{kind}", flags=re.ASCII))
        for replaced in {kind, f"{kind}_env"}.intersection(map(fold, table)) - {"headers"}:  # Plain headers stay.
            draft.remove(path, [replaced])
        draft.set(path, [f"{kind}_file"], os.path.relpath(graph.parent / file, draft.path.parent))
        drafts.check()
        content = _ask_for(kind)
        (graph.parent / file.parent).mkdir(mode=0o700, exist_ok=True)
        write_atomically(graph.parent / file, content, 0o600)
    if is_the_services:
        from tickgate.cli.setup.installer import restart_step
        from tickgate.cli.steps import carry_out

        carry_out([restart_step()], None, False)


def _escape(character: re.Match[str]) -> str:
    """A credential's name is ASCII."""
    return f".{ord(character[0]):x}"


def _ask_for(kind: str) -> bytes:
    from tickgate.kit.secrets import MAX_SECRET_CHARACTERS

    if sys.stdin.isatty():
        content = os.fsencode(click.prompt(kind.capitalize(), hide_input=True, err=True))
    else:
        content = sys.stdin.buffer.read(MAX_SECRET_CHARACTERS + 1)
    if not content.strip() or len(content) > MAX_SECRET_CHARACTERS:
        raise click.ClickException(f"a {kind} has 1 to {MAX_SECRET_CHARACTERS:,} characters")
    return content
