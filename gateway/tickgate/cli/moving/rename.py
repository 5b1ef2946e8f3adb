"""Renaming a part: in the graph's files, and then in all that is stored. See `service/renames.py`."""

import asyncio
import re
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click

from tickgate.cli.control import ask_or_exit
from tickgate.cli.moving.places import Places, Refused, give_to_owner_of
from tickgate.config.edit.drafts import Drafts
from tickgate.config.edit.edits import BadEdit
from tickgate.config.edit.renaming import mentions, rename_in
from tickgate.config.edit.saving import held_for_writing, write_all
from tickgate.config.plan import GraphPlan
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import quote, suggest, with_article
from tickgate.delivery import renaming as spool
from tickgate.delivery.store import STORE_FILE
from tickgate.delivery.store.database import NewerFormat, Store
from tickgate.nodes.alarm import event_names
from tickgate.readings.renames import GATHERED, Rename, Renames
from tickgate.service.folders import RENAMES_FILE
from tickgate.service.process.graph_keeper import COPY_FILE, GraphKeeper
from tickgate.service.process.state_folder import StateInUse, locked
from tickgate.service.renames import MAX_RENAMES, Journal
from tickgate.uplinks.history import renaming as history
from tickgate.uplinks.history.database import HISTORY_FILE, Database, HistoryError, explained


def rename_part(places: Places, old: str, new: str) -> None:
    with held_for_writing(places.graph), ExitStack() as stack:
        if not places.is_running:
            try:
                stack.enter_context(locked(places.folder))
            except StateInUse:
                raise Refused(f"a gateway is starting or stopping in {places.folder}. Try again.") from None
        try:
            journal = Journal.read(places.folder)
        except ValueError as error:
            raise Refused(f"{error}. Nothing was renamed.") from None
        drafts = Drafts(places.graph)
        is_repeat = [(each.old, each.new) for each in journal.done[-1:]] == [(old, new)] and old not in drafts.parts()
        notes = [] if is_repeat else _edit(drafts, journal, places, old, new)
        if places.is_running:
            ask_or_exit(places.folder, "reload")
        else:
            _move_stored(places, Renames(journal.done))
    section = journal.done[-1].section
    click.echo(f"Renamed {section} {quote(old)} to {quote(new)}, with what {places.folder} holds of it.", err=True)
    for note in notes:
        click.echo(note, err=True)


def _edit(drafts: Drafts, journal: Journal, places: Places, old: str, new: str) -> list[str]:
    """Gives what the user should know."""
    parts, begun = drafts.parts(), journal.begun
    if begun and (begun.old, begun.new) != (old, new) and begun.new in parts and begun.old not in parts:
        raise BadEdit(f"a rename was cut short. Finish it first: tickgate rename {quote(begun.old)} {quote(begun.new)}")
    is_resumed = begun is not None and (begun.old, begun.new) == (old, new) and (old in parts) != (new in parts)
    rename = begun if begun and is_resumed else _describe(drafts, journal, old, new)
    notes = _keep_event(drafts, rename) if old in parts else []
    fields = _included_fields(drafts, rename)
    for draft in [drafts.graph, *drafts.included]:
        rename_in(draft, rename, fields)
    drafts.check()
    journal.begun = rename
    _save(journal, places.folder)
    # The table's own file is last, so that a graph with the new name is one that is all edited.
    changed = sorted(drafts.changed(), key=lambda draft: new in draft.parts())
    write_all({draft.path: draft.encode() for draft in changed})
    journal.finish()
    _save(journal, places.folder)
    notes += [f"The field {quote(was)} of an alarm's events is now {quote(now)}." for was, now in fields.items()]
    if left := [f"{draft.path}:{line}" for draft in drafts.all() for line in mentions(draft, old)]:
        notes.append(f"{quote(old)} is still in some text, which is left as it is: {', '.join(left[:10])}")
    if rename.section != "sink":
        notes.append("Topics, columns and series on your servers that are made of the name get the new one.")
    return notes


def _describe(drafts: Drafts, journal: Journal, old: str, new: str) -> Rename:
    parts = drafts.parts()
    if old not in parts:
        raise BadEdit(f"{drafts.path} has no source, node, sink or output {quote(old)}{suggest(old, parts)}")
    if new in parts:
        raise BadEdit(f"{quote(new)} is already {with_article(fold(parts[new]))}. Give another name")
    if not re.fullmatch(r"\w[\w -]{0,63}", new):
        raise BadEdit(f"{quote(new)}: a name has 1 to 64 letters, digits, spaces, _ and -")
    if len(journal.done) >= MAX_RENAMES:
        raise BadEdit(f"a gateway remembers at most {MAX_RENAMES:,} renames. Edit the graph by hand")
    plan, section = drafts.check(), fold(parts[old])
    time_ns = max([time.time_ns(), *(each.time_ns + 1 for each in journal.done)])
    is_split = any(source.name == old and source.is_split for source in plan.sources)
    is_a_field = any(old in fields for streams in plan.streams.values() for fields in streams.values())
    rename = Rename(old, new, section, plan.gateway.name, time_ns, _endings(plan, old, parts), is_split, is_a_field)
    if rename.apply(new) != new or rename.undo(old) != old:
        raise BadEdit(f"one name could be taken for a sensor or unit of the other. Rename {quote(old)} in two steps")
    return rename


def _endings(plan: GraphPlan, name: str, written: dict[str, str]) -> list[str]:
    gathering = [node.name for node in plan.nodes if node.name not in written and node.name == name + GATHERED]
    return [each.removeprefix(name) for each in (*plan.unit_ranges.get(name, ()), *gathering)]


def _keep_event(drafts: Drafts, rename: Rename) -> list[str]:
    """An alarm's field is named after the alarm. Rules, history and servers know it by that name."""
    draft, path, _ = drafts.locate(f"{rename.section}.{rename.old}")
    table = {fold(key): value for key, value in draft.table(path).items()}
    if rename.section != "node" or fold(str(table.get("type")).strip()) != "alarm" or "event" in table:
        return []
    (event,) = event_names(rename.old, None, True, False)
    if [event] == event_names(rename.new, None, True, False) or not event.isidentifier():
        return []
    draft.set(path, ["event"], event)
    return [f"Its events keep their field's name, through the new key event = {quote(event)}."]


def _included_fields(drafts: Drafts, rename: Rename) -> dict[str, str]:
    """An alarm's `include = ["air.humidity"]` makes a field `air_humidity`."""
    tables = [table for table in drafts.joined().get("node", {}).values() if isinstance(table, dict)]
    given = [value for table in tables for key, value in table.items() if fold(key) == "include"]
    entries = [str(entry) for value in given for entry in (value if isinstance(value, list) else [value])]
    pairs = [[re.sub(r"\W+", "_", t.strip().lstrip("'\"")) for t in (e, rename.in_expression(e))] for e in entries]
    return {was: now for was, now in pairs if was != now}


def _save(journal: Journal, folder: Path) -> None:
    journal.write(folder)
    give_to_owner_of(folder, folder / RENAMES_FILE)


def _move_stored(places: Places, renames: Renames) -> None:
    """As the next start would, so that `history`, `rejected` and `backup` see the new name at once."""
    folder = places.folder
    try:
        if (folder / COPY_FILE).exists():  # Or a typing error would bring the old name back.
            asyncio.run(_renew_last_good(places))
            give_to_owner_of(folder, folder / COPY_FILE)
        if (folder / STORE_FILE).exists():
            with closing(Store(folder / STORE_FILE)) as store, store.transaction():
                spool.follow_renames(store, renames)
        if (file := folder / HISTORY_FILE).exists():
            with explained(file, "write"), closing(Database(file, writes=True)) as db, db.transaction():
                history.follow_renames(db, renames)
    except (HistoryError, NewerFormat, sqlite3.Error) as error:
        outcome = "The graph has the new name, and the gateway moves the rest at its next start."
        raise Refused(f"{folder}: {str(error).rstrip('.')}. {outcome}") from None


async def _renew_last_good(places: Places) -> None:
    keeper = GraphKeeper(places.graph, places.folder)
    keeper.load()
    keeper.accept()
    await keeper.finish()
