"""The files that a graph needs, with or without its secrets. An invalid graph is backed up too."""

import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tickgate.cli.moving.places import Refused
from tickgate.config.catalogue import driver_file
from tickgate.config.edit.drafts import Drafts
from tickgate.config.edit.secrets import hide_secrets
from tickgate.config.graph import load_graph
from tickgate.config.toml.locate import fold
from tickgate.config.toml.problems import InvalidGraph
from tickgate.config.toml.redact import HIDDEN
from tickgate.kit._texts import remembering
from tickgate.service.process.installed import SECRETS_FOLDER

_ELSEWHERE = "elsewhere"  # Beside the graph, for the files that were not, or were hidden.
_PUBLIC_KEYS = ("ca_file", "cert_file")


class GraphFiles:
    def __init__(self, graph: Path, with_secrets: bool) -> None:
        self.files: dict[str, Path | bytes] = {}  # By their paths from the graph's folder.
        self.secrets: list[str] = []
        self.to_do: list[str] = []
        self.gateway, self.is_named_by_host = socket.gethostname(), True
        self._folder, self._with_secrets = _absolute(graph).parent, with_secrets
        self._named: dict[Path, str] = {}  # Each with the key that names it.
        try:
            drafts = Drafts(graph)
        except InvalidGraph as error:
            raise Refused(f"{error}\nMend that first: until then, its files and secrets cannot be told.") from None
        self._survey(drafts)
        texts = self._texts(drafts)
        for path, content in texts.items():
            self._add(path, content)
        left_out = [path for path, key in self._named.items() if path not in texts and not self._take(path, key)]
        if left_out:
            names = ", ".join(str(self._shown(path)) for path in left_out)
            self.to_do.append(f"Put back the files of secrets, which are left out: {names}. `tickgate secret` can.")

    def _survey(self, drafts: Drafts) -> None:
        variables = []
        for draft in drafts.all():
            for keys, value in _leaves(draft.data()):
                key = fold(keys[-1])
                variables += [str(value)] if key.endswith("_env") and str(value).isupper() else []
                if isinstance(value, str) and _is_written_out(keys, value) and (name := _file_in(key, value)):
                    self._named[_absolute(draft.path.parent / name)] = key
        with remembering({}) as texts:
            try:
                plan = load_graph(drafts.path)
            except InvalidGraph as errors:
                self.to_do.append(f"The graph was invalid, so it may lack files: {str(errors).splitlines()[0]}")
            else:
                self.gateway = plan.gateway.name
                self.is_named_by_host = "name" not in map(fold, drafts.joined().get("gateway", {}))
                for path, key in plan.named_files.items():
                    if name := _file_in(fold(key), str(path)):
                        self._named[_absolute(Path(name))] = fold(key)
        self._named = {Path(name): "" for name in texts if Path(name).is_file()} | self._named
        with suppress(FileNotFoundError, NotADirectoryError, *([] if self._with_secrets else [PermissionError])):
            self._named |= {
                path: "secret_file"
                for path in sorted((self._folder / SECRETS_FOLDER).iterdir())
                if path not in self._named
            }
        if variables:
            self.to_do.append(f"Set the variables that the graph reads: {', '.join(dict.fromkeys(variables))}.")
        sinks = drafts.joined().get("sink", {})
        if isinstance(sinks, dict) and any(keys[1:] == ("type",) and kind == "file" for keys, kind in _leaves(sinks)):
            self.to_do.append("Copy the files that sinks of type `file` have written, if you want them.")

    def _texts(self, drafts: Drafts) -> dict[Path, bytes | Path]:
        """Those of the graph itself, where a secret may be written too."""
        if self._with_secrets:
            return {_absolute(draft.path): draft.path for draft in drafts.all()}
        before = [(draft.text, dict(_leaves(draft.data()))) for draft in drafts.all()]
        hide_secrets(drafts)
        texts: dict[Path, bytes | Path] = {}
        for draft, (text, values) in zip(drafts.all(), before, strict=True):
            path = _absolute(draft.path)
            texts[path] = path if draft.text == text else draft.encode()
            hidden = [".".join(keys) for keys, value in _leaves(draft.data()) if repr(value) != repr(values.get(keys))]
            if hidden:
                self.to_do.append(f"In {self._shown(path)}, write what {HIDDEN} stands for in: {', '.join(hidden)}.")
        return texts

    def _take(self, path: Path, key: str) -> bool:
        """False for a secret that is left out."""
        is_secret = key.endswith("_file")
        if key in _PUBLIC_KEYS:
            with suppress(OSError):
                is_secret = not path.is_file() or b"PRIVATE KEY" in path.read_bytes()
        if is_secret and not self._with_secrets:
            return False
        if path.is_file():
            self._add(path, path, is_secret)
        elif not path.is_dir():
            self.to_do.append(f"Provide {self._shown(path)}, which the graph names, and which was not there.")
        return True

    def _add(self, path: Path, content: Path | bytes, is_secret: bool = False) -> None:
        name = str(self._shown(path))
        if not path.is_relative_to(self._folder) or "/." in f"/{name}":
            name = f"{_ELSEWHERE}/{len(self.files)}-{path.name}"
            self.to_do.append(
                f"Move {name}, which is beside the graph, to where the graph looks for it: it was {path}."
            )
        self.files[name] = content
        self.secrets += [name] * is_secret

    def _shown(self, path: Path) -> Path:
        return path.relative_to(self._folder) if path.is_relative_to(self._folder) else path


def _is_written_out(keys: tuple[str, ...], value: str) -> bool:
    """Whether it is an option's own value: one that has no var in it, and is no tag or part of a template."""
    return "{" not in value and {"tags", "json", "query", "headers", "vars"}.isdisjoint(map(fold, keys[::2]))


def _file_in(key: str, value: str) -> str | None:
    if key == "driver":
        return driver_file(value)
    if key == "class":
        return file if (file := value.rpartition(":")[0].strip()).endswith(".py") else None
    return value.strip() if key.endswith("_file") or key in ("replay", "file") else None


def _leaves(table: dict[str, Any], keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in table.items():
        yield from _leaves(value, (*keys, key)) if isinstance(value, dict) else [((*keys, key), value)]


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (pathlib's keeps "..", or follows links)
