"""The steps of `tickgate apply`. `service/process/trial.py` tells why each is safe to cut short."""

import json
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tickgate.cli.commands.apply.judge import Judge
from tickgate.config.edit.saving import write_all
from tickgate.config.edit.staging import Staged, holds
from tickgate.config.plan import GraphPlan
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit._texts import LISTING
from tickgate.kit.quantities import format_duration
from tickgate.service.control.client import ControlError, RequestRefused, ask
from tickgate.service.process.graph_keeper import read_copy
from tickgate.service.process.trial import offer_file
from tickgate.service.process.trial_mark import digests_of

Result = Literal["unchanged", "changed", "went_back", "invalid", "busy", "failed"]

_POLL_S = 0.5


@dataclass
class Report:
    """What `--json` prints."""

    result: Result = "unchanged"
    changed: bool = False
    dry_run: bool = False
    graph: str = ""
    running: bool = False
    files: list[str] = field(default_factory=list)
    parts: dict[str, list[str]] = field(default_factory=lambda: {"added": [], "changed": [], "removed": []})
    watched_s: float = 0.0
    errors: list[str] = field(default_factory=list)
    already_unwell: list[str] = field(default_factory=list)
    untried: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Watch:
    least_s: float
    most_s: float
    ignored: Collection[str]
    is_interrupted: bool = False


class Rollout:
    def __init__(self, staged: Staged, folder: Path, watch: Watch, report: Report, say: Callable[[str], None]) -> None:
        """`folder` is that of the running gateway."""
        self._staged, self._folder, self._watch, self._report, self._say = staged, folder, watch, report, say

    def run(self) -> bool:
        """Whether the new graph is kept. Raises InvalidGraph, ControlError or OSError."""
        self._ask("back")  # From an earlier command that was killed.
        gateway = self._ask("describe")
        try:
            if gateway["running"] != digests_of(self._staged.texts):
                self._report.errors = self._try()
            if not self._report.errors:
                self._staged.write()
        except (InvalidGraph, ControlError, OSError):
            self._go_back(gateway)
            raise
        if self._report.errors:
            self._go_back(gateway)
            return False
        self._keep()
        return True

    def _try(self) -> list[str]:
        before, offer = ask(self._folder, "status"), offer_file(self._staged.target)
        try:
            write_all({offer: json.dumps(self._staged.texts).encode()}, 0o600, like=self._staged.target)
            changes = self._report.parts = self._ask("begin")
        except RequestRefused as refusal:
            raise InvalidGraph(str(refusal)) from None
        finally:
            offer.unlink(missing_ok=True)
        self._say(f"Trying it for {format_duration(self._watch.least_s)}: {spell_changes(changes)}.")
        judge = Judge(before, changes, self._watch.ignored, _idle_sinks(self._staged.plan))
        try:
            faults = self._follow(judge)
        except ControlError:
            return ["the gateway stopped, or did not answer, during the watch"]
        self._report.already_unwell, self._report.untried = judge.excused(), judge.untried()
        return faults

    def _follow(self, judge: Judge) -> list[str]:
        watch, started, is_overtime = self._watch, time.monotonic(), False
        while not watch.is_interrupted:
            time.sleep(min(_POLL_S, watch.least_s / 4))
            status = ask(self._folder, "status")
            if not self._ask("renew"):
                return ["the gateway was restarted or reloaded during the watch"]
            self._report.watched_s = round(elapsed_s := time.monotonic() - started, 1)
            judge.see(status, elapsed_s)
            if judge.has_failed or (elapsed_s >= watch.least_s and (judge.faults() or not judge.awaited())):
                return judge.faults()
            if elapsed_s >= watch.most_s:
                return judge.never_up()
            if elapsed_s >= watch.least_s and not is_overtime:
                names, is_overtime = ", ".join(name for _, name in judge.awaited()), True
                self._say(f"Waiting to hear from {names}, for up to {format_duration(watch.most_s)} in all.")
        return ["the watch was interrupted"]

    def _keep(self) -> None:
        try:
            ask(self._folder, "reload")  # It finds in the files what it runs, and makes that the last good graph.
            self._ask("settle")
        except ControlError as error:
            self._report.changed = True
            raise ControlError(f"the files are written, but the gateway did not take them up: {error}") from None

    def _go_back(self, gateway: dict[str, Any]) -> None:
        try:
            self._restore_files(gateway)
        finally:
            running = self._end_trial()
        if running not in (None, gateway["running"]):
            raise ControlError("the gateway has taken up other files meanwhile. See `tickgate status`")

    def _end_trial(self) -> object:
        """What runs now, if the gateway answers. If not, it goes back by itself, or starts with the old files."""
        try:
            self._ask("back")
            self._ask("settle")
            return self._ask("describe")["running"]
        except RequestRefused:
            raise
        except ControlError:
            return None

    def _restore_files(self, gateway: dict[str, Any]) -> None:
        """Those that had been edited in place get their old texts, and the new ones are set aside."""
        staged, running = self._staged, gateway["running"]
        digests, folder = digests_of(staged.texts), staged.target.parent
        edited = {
            path: text
            for path, text in staged.files().items()
            if digests[str(path)] != running.get(str(path)) and path.is_relative_to(folder) and holds(path, text)
        }
        old: dict[str, str] = {}
        with suppress(InvalidGraph):
            old = read_copy(Path(gateway["copy"]))[1] if gateway["copy"] else {}
        if digests_of(old) != running:
            cause = "there is no copy of the old files, so these still hold the new graph"
            self._report.warnings += [f"warning: {cause}: {', '.join(map(str, edited))}"] if edited else []
            return
        files = {Path(name): text for name, text in old.items() if not name.startswith(LISTING)}
        restored = {
            path: text
            for path, text in files.items()
            if path in edited or (path.is_relative_to(folder) and path.parent.exists() and not path.exists())
        }
        listed = [Path(name.removeprefix(LISTING)) for name in old if name.startswith(LISTING)]
        intruders = [path for path in edited if path not in files and any(path.match(str(each)) for each in listed)]
        for path in [*(edited.keys() & restored.keys()), *intruders]:
            aside = path.with_name(f".{path.name}.rejected")  # Hidden, so that no wildcard includes it.
            write_all({aside: edited[path].encode()}, like=path)
            self._report.warnings.append(f"warning: {path} is put back as it was. Your version is {aside}")
        write_all({path: text.encode() for path, text in restored.items()}, like=staged.target)
        for path in intruders:
            path.unlink()

    def _ask(self, step: str) -> Any:
        return ask(self._folder, "trial", step=step)


def spell_changes(changes: dict[str, list[str]]) -> str:
    told = [f"{what} {', '.join(names)}" for what, names in changes.items() if names]
    return "; ".join(told) or "no source, node or sink changes"


def _idle_sinks(plan: GraphPlan) -> set[str]:
    alarms = {node.name for node in plan.nodes if node.type == "alarm"}
    return {sink.name for sink in plan.sinks if all(edge.node in alarms for edge in sink.edges)}
