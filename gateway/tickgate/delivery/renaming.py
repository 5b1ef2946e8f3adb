"""What a rename does to the store. One transaction makes the change and notes it, so it is made exactly once."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from tickgate.delivery.checkpoints.graph_state import PART, QUEUE
from tickgate.delivery.store.database import Store
from tickgate.readings import Record
from tickgate.readings.renames import Rename, Renames

Text = TypeVar("Text", str, str | None)

_NOTE = "renames"
_NAME_IN_EDGE = re.compile(r"(?:^|(?<=->))[^:]+|(?<=:)[^:.>]+(?=(?:\.[^:>]+)?$)")  # A merge's ports have names too.
_RECORD_KEYS = {"gateway", "source", "id", "time", "values"}


def follow_renames(store: Store, renames: Renames) -> None:
    """Within a transaction."""
    done = json.loads(store.read_note(_NOTE) or "[]")
    for rename in renames.besides(done):
        before = store.read_states()
        after = renamed_states(rename, before)
        store.write_states({key: None for key in before if key not in after})
        store.write_states({key: text for key, text in after.items() if text != before.get(key)})
        if rename.section == "sink":
            store.rename_sink(rename.old, rename.new)
        done.append(rename.time_ns)
        store.write_note(_NOTE, json.dumps(done))


def renamed_states(rename: Rename, states: Mapping[str, Text]) -> dict[str, Text]:
    """What a removed part has left under the new name gives way."""
    keys = {key: renamed_key(rename, key) for key in states}
    taken = {new.partition(PART)[0] for key, new in keys.items() if new.partition(PART)[0] != key.partition(PART)[0]}
    return {
        new: _in_text(rename, states[key])
        for key, new in sorted(keys.items(), key=lambda pair: pair[0] != pair[1])
        if key.partition(PART)[0] not in taken
    }


def renamed_key(rename: Rename, key: str) -> str:
    owner, tab, part = key.partition(PART)
    kind, space, name = owner.partition(" ")
    if kind + space in ("Edge ", QUEUE) and "->" in name:
        name = _NAME_IN_EDGE.sub(lambda found: _in_edge(rename, found), name)
    else:
        name = rename.apply(name)
    return f"{kind}{space}{name}{tab}{json.dumps(_walk(rename, json.loads(part))) if part else ''}"


def _in_edge(rename: Rename, found: re.Match[str]) -> str:
    is_usual_port = found.string[: found.start()].endswith(":") and found[0] in ("in", "after_state")
    return found[0] if is_usual_port else rename.apply(found[0])


def _in_text(rename: Rename, text: Text) -> Text:
    if text:
        with suppress(ValueError, TypeError, KeyError, RecursionError):  # Its node will say that it is unfit.
            if (renamed := _walk(rename, state := json.loads(text))) != state:
                return json.dumps(renamed, separators=(",", ":"))
    return text


def _walk(rename: Rename, state: Any) -> Any:
    """A state names a source in a record, in a route key, in a list that begins with its gateway, or in a `when`."""
    match state:
        case dict() if state.keys() >= _RECORD_KEYS:
            record = Record.from_dict(state)
            return state if (renamed := rename.in_record(record)) == record else json.loads(renamed.to_json())
        case dict():
            return {_walk(rename, key): _walk(rename, value) for key, value in state.items()}
        case [rename.gateway, str(source), *rest]:
            return [rename.gateway, rename.apply(source), *_walk(rename, rest)]
        case list():
            return [_walk(rename, item) for item in state]
        case str() if state.startswith("when "):
            return rename.in_expression(state)
        case str() if state.count("/") >= 2:
            route, mark, late = state.partition("\0")
            gateway, *origin = route.rsplit("/", 2)
            return "/".join(map(str, [gateway, *rename.origin(gateway, *origin)])) + mark + late
    return state
