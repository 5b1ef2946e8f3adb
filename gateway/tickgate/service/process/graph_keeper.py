"""A process's graph file: loading it, what is wrong with it, and a copy of the last one that ran.

The copy is the graph's text, so that its owner can put it back. A comment at its end names the file that it came from,
and holds the other files that were read with it.
"""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path

from tickgate.config.graph import load_graph
from tickgate.config.plan import GraphPlan
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit._texts import remembering
from tickgate.kit.blocking import Hung, Worker
from tickgate.service.folders import RENAMES_FILE, write_if_changed

COPY_FILE = "last-good.toml"
MARK_FILE = "trial.json"  # It is there while `tickgate apply` has not finished.

_MARK = "\n# Copied by tickgate from: "
_SAVE_S = 10.0
_LAST_SAVE_S = 1.0


class GraphKeeper:
    def __init__(self, file: Path, folder: Path | None = None, *, may_fall_back: bool = False) -> None:
        """The copy is kept in `folder`."""
        self.file, self.copy = file, folder and folder / COPY_FILE
        self.may_fall_back = may_fall_back
        self.errors: list[str] = []  # Why the graph that runs is not the file's.
        self.runs_the_copy = False
        self.save_error = ""
        self.name = os.path.abspath(file)  # noqa: PTH100 (a link may come to lead elsewhere)
        self.loaded: dict[str, str] = {}  # The texts of the files, as they were last read.
        self.running: dict[str, str] = {}  # Those of the graph that runs, or that a trial would go back to.
        self.is_trying = self.is_marked = self.is_unproven = False
        self._unsaved: bytes | None = None
        self._saving: asyncio.Task[None] | None = None

    @property
    def mark(self) -> Path | None:
        return self.copy and self.copy.with_name(MARK_FILE)

    def load(self) -> GraphPlan:
        """Raises InvalidGraph."""
        with remembering({}) as self.loaded:
            return self._with_renames(load_graph(self.file))

    def load_from(self, texts: dict[str, str]) -> GraphPlan:
        """As if the files held these. Raises InvalidGraph."""
        with remembering(texts):
            return self._with_renames(load_graph(self.file))

    def load_at_start(self) -> GraphPlan:
        self.is_marked = self.mark is not None and os.access(self.mark, os.F_OK)
        try:
            plan = self.load()
        except InvalidGraph as errors:
            return self.fall_back(str(errors))
        if self.mark and self.is_marked and self.may_fall_back:
            from tickgate.service.process.trial_mark import is_unproven

            with suppress(InvalidGraph):
                if is_unproven(self.loaded, self._read_copy(), self.mark):
                    plan = self.fall_back("")
                    self.note_unproven()
        return plan

    def note_unproven(self) -> None:
        self.errors, self.is_unproven = [f"{self.file}: `tickgate apply` did not get to the end of its watch"], True

    def fall_back(self, errors: str) -> GraphPlan:
        """The copy, read as if it lay where the file does. Raises InvalidGraph, with `errors` first."""
        if not self.may_fall_back or self.runs_the_copy:
            raise InvalidGraph(errors)
        try:
            plan = self.load_from(texts := self._read_copy())
        except InvalidGraph as more:
            raise InvalidGraph(f"{errors}\n--last-good has no graph to fall back on: {more}") from None
        self.errors, self.runs_the_copy, self.running = errors.splitlines(), True, texts
        return plan

    def accept(self) -> None:
        """What was last loaded now runs. Its copy is saved in the background."""
        self.errors, self.runs_the_copy = [], False
        self.is_trying = self.is_unproven = False
        self.running, profiles = self.loaded, dict(self.loaded)
        if self.copy and (text := profiles.pop(self.name, None)) is not None:
            self._unsaved = f"{text}{_MARK}{json.dumps([self.name, profiles])}\n".encode()
            if self._saving is None or self._saving.done():
                self._saving = asyncio.create_task(self._save(self.copy))

    async def settle(self) -> None:
        """Wait until the copy is on the disk, if that works."""
        if self._saving and not self.save_error:
            await asyncio.wait([self._saving], timeout=_SAVE_S)

    async def finish(self) -> None:
        if self._saving:
            await asyncio.wait([self._saving], timeout=0 if self.save_error else _LAST_SAVE_S)
            self._saving.cancel()

    def _with_renames(self, plan: GraphPlan) -> GraphPlan:
        if not self.copy or not os.access(self.copy.with_name(RENAMES_FILE), os.F_OK):
            return plan
        from tickgate.service.renames import with_renames

        return with_renames(plan, self.copy.parent)

    def _read_copy(self) -> dict[str, str]:
        if self.copy is None:
            raise InvalidGraph("this run keeps no state. Give --state-dir")
        name, texts = read_copy(self.copy)
        if name != self.name:
            raise InvalidGraph(f"the last one that ran in {self.copy.parent} was another file, {name}")
        return texts

    async def _save(self, copy: Path) -> None:
        worker = Worker("the disk")
        try:
            while (content := self._unsaved) is not None:
                try:
                    await worker.call(lambda: self._write(copy, content), _SAVE_S)
                except OSError as error:
                    self.save_error = "the disk does not answer" if isinstance(error, Hung) else str(error.strerror)
                    await asyncio.sleep(_SAVE_S)
                else:
                    self.save_error = ""
                    if self._unsaved is content:
                        self._unsaved = None
        finally:
            worker.close()

    def _write(self, copy: Path, content: bytes) -> None:
        write_if_changed(copy, content)
        if self.is_marked and not self.is_trying:
            copy.with_name(MARK_FILE).unlink(missing_ok=True)
            self.is_marked = False


def read_copy(copy: Path) -> tuple[str, dict[str, str]]:
    """The graph file's path, and the texts of all its files. Raises InvalidGraph."""
    try:
        text, _, note = copy.read_bytes().decode().rpartition(_MARK)
        name, others = json.loads(note)
        return name, {**others, name: text}
    except FileNotFoundError:
        raise InvalidGraph(f"none has run yet in {copy.parent}") from None
    except (OSError, ValueError, TypeError) as error:
        raise InvalidGraph(f"{copy}: {getattr(error, 'strerror', 'it is damaged')}") from None


def last_graph(folder: Path) -> tuple[Path | None, str]:
    """The file and the text of the graph that last ran in a state folder."""
    with suppress(OSError, ValueError, TypeError, LookupError):
        text, _, note = (folder / COPY_FILE).read_bytes().decode().rpartition(_MARK)
        return Path(json.loads(note)[0]), text
    return None, ""
