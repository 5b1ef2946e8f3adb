"""`tickgate apply`."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tickgate.cli.arguments import EXIT_INVALID_GRAPH, JSON, STATE_DIR, seconds

if TYPE_CHECKING:
    from tickgate.cli.commands.apply.rollout import Report, Watch

_EXIT_CODES = {"failed": 1, "went_back": 3, "busy": os.EX_TEMPFAIL, "invalid": EXIT_INVALID_GRAPH}
_LONGEST_S = 86400


@click.command()
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--watch", metavar="TIME", default="1m", callback=seconds, help="How long to watch. By default 1m.")
@click.option(
    "--max-watch",
    metavar="TIME",
    default="5m",
    callback=seconds,
    help="Watch up to this long while a new or changed part has yet to be heard from. By default 5m.",
)
@click.option("--ignore", metavar="NAME", multiple=True, help="A part that may be unwell. Give it once for each.")
@click.option("--dry-run", is_flag=True, help="Only check it, and show what would change.")
@click.option(
    "-g",
    "--graph",
    type=click.Path(dir_okay=False, path_type=Path, readable=False),
    envvar="TICKGATE_GRAPH",
    help="The graph file to replace. By default that of the running gateway.",
)
@JSON
@STATE_DIR
def apply(
    file: Path,
    watch: float,
    max_watch: float,
    ignore: tuple[str, ...],
    dry_run: bool,
    graph: Path | None,
    as_json: bool,
    state_dir: Path | None,
) -> None:
    """Try a new graph, and go back if what was well is no longer.

    It is safe to repeat. Exit codes: 0 changed or unchanged, 1 failure, 3 went back, 75 another is at work, 78 invalid.

    \b
    sudo tickgate apply new.toml
    sudo tickgate apply new.toml --watch 2m --json
    """
    from tickgate.cli.commands.apply.job import apply_file
    from tickgate.cli.commands.apply.rollout import Report, Watch

    if not 0 < watch <= _LONGEST_S or max_watch > _LONGEST_S:
        raise click.UsageError("a watch is longer than 0s, and at most 1d")
    report, watching = Report(dry_run=dry_run), Watch(watch, max(watch, max_watch), ignore)
    with _steady(watching):
        apply_file(file, graph, state_dir, watching, report, _say)
        if as_json:
            _say(json.dumps(asdict(report), indent=2), is_result=True)
        else:
            _tell(report)
    sys.exit(_EXIT_CODES.get(report.result, 0))


@contextmanager
def _steady(watch: "Watch") -> Iterator[None]:
    """If ssh drops, the work goes on. Ctrl-C and SIGTERM end the watch, and never a write."""

    def interrupt(*_: object) -> None:
        watch.is_interrupted = True

    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    before[signal.SIGHUP] = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _say(text: str, is_result: bool = False) -> None:
    try:
        click.echo(text, err=not is_result)
    except OSError:  # The terminal has gone.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stdout if is_result else sys.stderr).fileno())


def _tell(report: "Report") -> None:
    from tickgate.cli.commands.apply.rollout import spell_changes
    from tickgate.cli.views.terminal import printable

    notes = [*report.warnings, *(f"Not counted: {each}" for each in report.already_unwell), *report.errors]
    if report.result == "changed" and report.untried:
        notes.append(f"Not heard from during the watch: {', '.join(report.untried)}.")
    for note in notes:
        _say(printable(note))
    changes = f"{spell_changes(report.parts)} ({', '.join(report.files) or report.graph})."
    if report.result == "changed" and report.dry_run:
        last = f"would change: {changes}"
    elif report.result == "changed":
        how = f"It was watched for {report.watched_s:g} s." if report.watched_s else "It was running already."
        last = f"changed: {changes} {how if report.running else 'No gateway runs it, so it was only checked.'}"
    else:
        last = {
            "unchanged": f"unchanged: {report.graph}",
            "went_back": "went back: the new graph is not kept.",
            "invalid": "invalid: the new graph is not used.",
            "busy": "busy: try again later.",
            "failed": "failed.",
        }[report.result]
    _say(last, is_result=True)
