"""A graph file's text with its secrets hidden, also those under a wrong key or in a comment."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import tomlkit

from tickgate.config.compose.variables import REFERENCE
from tickgate.config.edit.drafts import Drafts
from tickgate.config.edit.edits import Draft
from tickgate.config.edit.keys import PARTS, declared_keys
from tickgate.config.toml.locate import fold
from tickgate.config.toml.redact import HIDDEN, hide_url, hide_urls, names_a_secret
from tickgate.config.toml.tables import Key
from tickgate.net.http.shown import NAMED_IN_TEXT

_URL_KEY = re.compile(r"ur[il]|endpoint|webhook|broker|^redis$|^proxy$")
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_PLAIN_HEADERS = {"content_type", "accept", "user_agent"}
_READING = re.compile(r"\{(?!\s*vars\.)[^{}|]*\}", re.IGNORECASE)  # A lone placeholder that is no var.
_TEXT_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*''', re.DOTALL
)
_NAMED_VALUE = re.compile(r"""(?<![\w-])([\w-]+)["']?\s*(?:=|:(?!/))\s*""")


def hide_secrets(drafts: Drafts) -> None:
    """A var is hidden wherever it is set, if the place where it is used is."""
    secret_vars: set[str] = set()
    for draft in drafts.all():
        before = draft.data()
        draft.text = _without_secrets(draft)
        secret_vars |= (_vars_in(before) - _vars_in(after := draft.data())).keys()
        document: Any = tomlkit.parse(draft.text)
        for section in after:
            _replace(document, section, after[section], _with_references(before[section], after[section]))
        draft.text = tomlkit.dumps(document)
    tables = [(each, [each.spelling([], "vars")]) for each in drafts.all() if each.has(["vars"])]
    tables += [(drafts.vars_file, [])] if drafts.vars_file else []
    hidden: set[str] = set()
    while names := secret_vars - hidden:
        hidden |= names
        for draft, path in tables:
            for name in names.intersection(table := draft.table(path)):
                secret_vars |= _vars_in(table[name]).keys()
                document = tomlkit.parse(draft.text)
                _replace(document[path[0]] if path else document, name, table[name], _all_hidden(table[name]))
                draft.text = tomlkit.dumps(document)


def _with_references(written: Any, hidden: Any, is_json: bool = False) -> Any:
    """Where only its vars can be secret, a text stays. So a restored graph is whole once its vars are put back."""
    if isinstance(written, dict) and isinstance(hidden, dict):
        return {key: _with_references(written[key], hidden[key], is_json or fold(key) == "json") for key in hidden}
    if isinstance(written, list) and isinstance(hidden, list):
        return [_with_references(*pair, is_json) for pair in zip(written, hidden, strict=True)]
    if is_json and isinstance(written, str) and _READING.fullmatch(written):
        return written
    if isinstance(written, str) and (rest := REFERENCE.sub("", written)) != written:
        return written if not rest or ("://" in rest and hide_url(rest) == rest) else hidden
    return hidden


def _vars_in(data: Any) -> Counter[str]:
    return Counter(
        name.partition(".")[0]
        for name in REFERENCE.findall(json.dumps(data, default=str, indent=0, ensure_ascii=False))
    )


def _all_hidden(value: Any) -> Any:
    return {key: _all_hidden(item) for key, item in value.items()} if isinstance(value, dict) else HIDDEN


def _without_secrets(draft: Draft) -> str:
    document = tomlkit.parse(draft.text)
    for section, content in draft.data().items():
        parts = content if fold(section) in PARTS and isinstance(content, dict) else {}
        if not parts:
            keys = declared_keys(fold(section), content, draft.path.parent) if isinstance(content, dict) else {}
            _hide(document, section, content, keys)
        for name, table in parts.items():
            is_table = isinstance(table, dict)
            keys = declared_keys(fold(section), table, draft.path.parent) if is_table else {}
            _hide(document[section], name, table, keys, is_part=is_table)
    return _TEXT_OR_COMMENT.sub(_hide_in_comment, tomlkit.dumps(document))


def _hide(parent: Any, name: str, value: Any, keys: Mapping[str, Key], *, is_part: bool = False) -> None:
    if isinstance(value, dict) and (is_part or keys):
        for key, entry in value.items():
            _replace(parent[name], key, entry, _hidden(key, entry, keys.get(fold(key))))
    else:
        _replace(parent, name, value, _hidden(name, value, None))


def _hidden(name: str, value: Any, declared: Key | None) -> Any:
    name = fold(name)
    if isinstance(value, list):
        return [_hidden(name, item, declared) for item in value]
    is_secret = declared.metadata.get("secret") if declared else names_a_secret(name) or name.startswith("header")
    if isinstance(value, dict):
        if is_secret:
            return {key: item if _is_plain(key, item) else HIDDEN for key, item in value.items()}
        if name in ("fields", "values"):  # Their keys are the names of fields.
            return value
        return {key: _hidden(key, item, None) for key, item in value.items()}
    if name.endswith("_env"):
        return value if _VARIABLE.fullmatch(str(value)) else HIDDEN
    if isinstance(value, str) and _URL_KEY.search(name) and not name.endswith("_file"):
        return hide_url(value)
    if is_secret:
        return HIDDEN
    if name == "payload" and isinstance(value, str):
        value = NAMED_IN_TEXT.sub(_hide_named, value)
    return hide_urls(value) if isinstance(value, str) else value


def _hide_named(found: re.Match[str]) -> str:
    return found[0].removesuffix(found["value"]) + HIDDEN if names_a_secret(found["name"]) else found[0]


def _is_plain(key: str, value: Any) -> bool:
    return fold(key) in _PLAIN_HEADERS or (not names_a_secret(key) and bool(_READING.fullmatch(str(value))))


def _replace(parent: Any, key: str, old: Any, new: Any) -> None:
    """Only what differs, so that the rest keeps its layout."""
    if isinstance(old, dict):
        for inner in old:
            _replace(parent[key], inner, old[inner], new[inner])
    elif repr(old) != repr(new):
        parent[key] = new


def _hide_in_comment(found: re.Match[str]) -> str:
    if not found[0].startswith("#"):
        return found[0]
    for named in _NAMED_VALUE.finditer(comment := hide_urls(found[0])):
        if names_a_secret(named[1]):
            return comment[: named.end()] + HIDDEN
    return comment
