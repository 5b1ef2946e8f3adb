"""Finding the gateway and its graph, and deciding what `tickgate apply` has to do."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from tickgate.cli.arguments import LOCAL_GRAPH
from tickgate.cli.commands.apply.rollout import Report, Rollout, Watch
from tickgate.config.edit.saving import held_for_writing
from tickgate.config.edit.staging import Staged
from tickgate.config.graph import load_graph
from tickgate.config.toml.problems import InvalidGraph, quote, suggest
from tickgate.kit._texts import remembering
from tickgate.service.control.client import ControlError, NotRunning, ask
from tickgate.service.plan_diff import PlanDiff
from tickgate.service.process import installed
from tickgate.service.process.graph_keeper import MARK_FILE, read_copy
from tickgate.service.process.state_folder import folder_in_use
from tickgate.service.process.trial_mark import digests_of


class _Busy(Exception):
    pass


def apply_file(
    file: Path, graph: Path | None, state_dir: Path | None, watch: Watch, report: Report, say: Callable[[str], None]
) -> None:
    try:
        folder, gateway = _find_gateway(graph, state_dir)
        target = Path(gateway["file"]) if gateway else graph or _usual_graph(file)
        report.graph, report.running = str(target.absolute()), bool(gateway)
        with ExitStack() as stack:
            if not report.dry_run:
                stack.enter_context(_alone(target))
                gateway = gateway and ask(folder, "trial", step="describe")  # An edit may have had its turn first.
            staged = Staged(file, target)
            _check_names(staged, watch)
            if not _survey(staged, gateway, report) or report.dry_run:
                return
            if not gateway:
                staged.write()
                with suppress(OSError):
                    (folder / MARK_FILE).unlink()
            elif not Rollout(staged, folder, watch, report, say).run():
                report.result = "went_back"
    except InvalidGraph as errors:
        report.result, report.errors = "invalid", str(errors).splitlines()
    except _Busy:
        report.result, report.errors = "busy", [f"another `tickgate apply` is at work on {report.graph}"]
    except ControlError as error:
        report.result, report.errors = "failed", [*report.errors, *str(error).splitlines()]
    except OSError as error:
        fix = " Use sudo." if isinstance(error, PermissionError) else ""
        report.result, report.errors = "failed", [f"{error.filename or report.graph}: {error.strerror}.{fix}"]
    finally:
        report.changed |= report.result == "changed"


def _find_gateway(graph: Path | None, state_dir: Path | None) -> tuple[Path, dict[str, Any] | None]:
    """One that does not answer is an error, and never taken for one that is stopped."""
    usual = folder_in_use(state_dir)
    is_the_services = graph is not None and graph.resolve() == installed.GRAPH_FILE.resolve()
    for folder in [usual, *([installed.STATE_FOLDER] if is_the_services and not state_dir else [])]:
        with suppress(NotRunning):
            if graph is None or Path(ask(folder, "identify")["graph_file"]) == graph.resolve():
                return folder, ask(folder, "trial", step="describe")
    return installed.STATE_FOLDER if is_the_services and not state_dir else usual, None


def _usual_graph(file: Path) -> Path:
    for graph in LOCAL_GRAPH, installed.GRAPH_FILE:
        if os.access(graph, os.F_OK) and (graph != LOCAL_GRAPH or graph.resolve() != file.resolve()):
            return graph
    raise click.UsageError("no gateway is running, so name the graph file to replace: --graph FILE")


@contextmanager
def _alone(graph: Path) -> Iterator[None]:
    """A second `apply` is refused, and an edit waits. The locks end with the process."""
    with ExitStack() as stack:
        stack.callback(os.close, folder := os.open(graph.parent, os.O_RDONLY))
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _Busy from None
        if graph.exists():
            stack.enter_context(held_for_writing(graph))
        yield


def _check_names(staged: Staged, watch: Watch) -> None:
    """Only a warning, since one command serves boxes that lack the part."""
    known = sorted(PlanDiff(None, staged.plan).added)
    for name in watch.ignored:
        if name not in known and not any(source.makes(name) for source in staged.plan.sources):
            staged.warnings.append(f"warning: --ignore: the graph has no {quote(name)}{suggest(name, known)}")


def _survey(staged: Staged, gateway: dict[str, Any] | None, report: Report) -> bool:
    """Whether there is anything to do."""
    report.warnings, report.files = staged.warnings, sorted(map(str, staged.to_write()))
    is_running = not gateway or gateway["running"] == digests_of(staged.texts)
    if not report.files and is_running and not (gateway and gateway["is_unsettled"]):
        return False
    report.result, old = "changed", None
    if report.dry_run or not gateway:
        with suppress(InvalidGraph):
            texts = read_copy(Path(gateway["copy"]))[1] if gateway and gateway["copy"] else {}
            with remembering(texts):
                old = load_graph(staged.target)
        report.parts = PlanDiff(old, staged.plan).summary()
    return True
