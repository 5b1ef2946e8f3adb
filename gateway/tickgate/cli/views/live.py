"""A gateway's status, redrawn in place to fit the terminal."""

import shutil
import sys
import textwrap
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from tickgate.cli.views import fleet as fleet_view
from tickgate.cli.views import status as status_view
from tickgate.cli.views.status import Status
from tickgate.cli.views.terminal import columns, printable, spell_size

_BARS = "▁▂▃▄▅▆▇█"
_PLOTTED = 8
_RATE_SPAN_S = 30.0
_COLOURS = {"up": "green", "down": "red", "stale": "yellow", "paused": "yellow", "starting": "yellow"}
_COLOURS["warming up"] = _COLOURS["problem"] = _COLOURS["asleep"] = _COLOURS["offline"] = "yellow"
_COLOURS["silent"] = "red"
_TAKE_OVER, _HAND_BACK = "\x1b[?1049h\x1b[?25l\x1b[?7l", "\x1b[?7h\x1b[?25h\x1b[?1049l"  # Screen, cursor, wrapping.

Line = tuple[str, str | None]  # With its colour.


class LiveView:
    def __init__(self) -> None:
        self._seen: deque[tuple[float, dict[str, int]]] = deque()
        self._plots: dict[str, deque[tuple[int, float]]] = {}
        self._shown: list[str] = []
        self._size = (0, 0)

    @contextmanager
    def on_screen(self) -> Iterator[None]:
        click.echo(_TAKE_OVER, nl=False, color=True)
        try:
            yield
        finally:
            click.echo(_HAND_BACK, nl=False, color=True)

    def show(self, status: Status | None, notes: Sequence[str] = ()) -> None:
        """Only the lines that have changed are sent, for a slow link."""
        size = shutil.get_terminal_size()
        lines = [(note, "cyan") for note in notes]
        body = self.lines(status, size.lines - len(lines), size.columns) if status else []
        drawn = [click.style(_cut(text, size.columns), colour) for text, colour in [*lines, *body]]
        out = ""
        if tuple(size) != self._size:
            out, self._shown, self._size = "\x1b[2J", [], (size.columns, size.lines)
        drawn += [""] * (size.lines - len(drawn))
        for row, text in enumerate(drawn[: size.lines]):
            if self._shown[row : row + 1] != [text]:
                out += f"\x1b[{row + 1};1H\x1b[K{text}"
        self._shown = drawn
        click.echo(out.encode(sys.stdout.encoding, "replace"), nl=False)

    def lines(self, status: Status, height: int, width: int = 80) -> list[Line]:
        """What is in trouble comes first where not everything fits."""
        rates = self._rates(status)
        plots = [self._plot(name, source) for name, source in status["sources"].items()]
        sources = [(*row[:3], plot, row[4]) for row, plot in zip(status_view.source_rows(status), plots, strict=True)]
        edges = [
            (name := status_view.edge_name(e), f"{e['depth']}/{e['capacity']}", rates[name], status_view.losses(e))
            for e in status["edges"]
        ]
        faults = [(fault["time"][11:19], fault["message"]) for fault in status["faults"][:3]]
        skipped = [(name, each["text"]) for name, s in status["sources"].items() for each in s.get("skipped", [])[:1]]
        sections: list[list[Line]] = [
            [(f"ALARM {alarm}", "magenta") for alarm in status_view.alarm_lines(status)],
            [(line, "red") for line in _problem_lines(status, height // 3, width)],
            _output_table(status, width),
            _table(fleet_view.TITLES, _troubled_gateways(status)),
            _table(("SOURCE", "STATE", "AGE", "RECENT", "VALUES"), sources),
            _table(("NODE", "VALUES"), [(row[0], row[4]) for row in status_view.node_rows(status) if row[4]]),
            _table(("SINK", "STATE", "BACKLOG", "DELIVERED", "SPOOL"), status_view.sink_rows(status)),
            _table(("EDGE", "DEPTH", "RATE", ""), edges),
            _table(("UTC", "RECENT FAULTS"), faults),
            _table(("SKIPPED BY", ""), skipped),
        ]
        head = f"{status_view.headline(status)}, {spell_size(status['memory']['resident_bytes'])}"
        return [
            (head, "red" if status["problems"] or status.get("alarms") else "green"),
            *_fitted(sections, height - 1),
        ]

    def _rates(self, status: Status) -> dict[str, str]:
        now, taken = status["uptime_s"], {status_view.edge_name(edge): edge["taken"] for edge in status["edges"]}
        if not self._seen or now < self._seen[-1][0]:
            self._seen = deque([(0.0, {})])
        self._seen.append((now, taken))
        while len(self._seen) > 2 and self._seen[1][0] < now - _RATE_SPAN_S:
            self._seen.popleft()
        since, before = self._seen[0]
        rates = {name: max(0, count - before.get(name, 0)) / max(1.0, now - since) for name, count in taken.items()}
        return {name: f"{rate:,.0f}/s" if rate >= 1 else f"{rate * 60:.0f}/min" for name, rate in rates.items()}

    def _plot(self, name: str, source: Status) -> str:
        """Of its first number."""
        points = self._plots.setdefault(name, deque(maxlen=_PLOTTED))
        field, value = next((item for item in source["values"].items() if isinstance(item[1], float)), ("", None))
        if field in source.get("stale_fields", []):
            points.clear()
        elif value is not None and (not points or points[-1][0] != source["readings"]):
            points.append((source["readings"], value))
        values = [value for _, value in points]
        low, high = min(values, default=0), max(values, default=0)
        return "".join(_BARS[round((len(_BARS) - 1) * (value - low) / (high - low or 1))] for value in values)


def _troubled_gateways(status: Status) -> list[tuple[object, ...]]:
    rows = fleet_view.gateway_rows(status["fleet"]) if "fleet" in status else []
    return [row for row in rows if row[1] in _COLOURS and row[1] != "up"]


def _problem_lines(status: Status, height: int, width: int) -> list[str]:
    """Whole, with their advice, where they fit. Otherwise each has one line."""
    problems = [f"! {problem}" for problem in status_view.problem_lines(status)]
    wrapped = [line for problem in problems for line in textwrap.wrap(problem, max(20, width), subsequent_indent="  ")]
    return wrapped if len(wrapped) <= height else problems


def _output_table(status: Status, width: int) -> list[Line]:
    """The reason ends with how long it holds, so where it would be cut it goes below its row."""
    rows = status_view.output_rows(status)
    table = _table(status_view.OUTPUT_TITLES, rows)
    if all(len(text) <= width for text, _ in table):
        return table
    table = _table(status_view.OUTPUT_TITLES[:-1], [row[:-1] for row in rows])
    lines = table[:2]
    for (text, colour), row in zip(table[2:], rows, strict=True):
        below = textwrap.wrap(printable(str(row[-1])), max(20, width - 2), max_lines=2, placeholder="…")
        lines += [(text, colour), *((f"  {each}", colour) for each in below)]
    return lines


def _table(titles: tuple[str, ...], rows: Sequence[tuple[object, ...]]) -> list[Line]:
    if not rows:
        return []
    heading, *texts = columns([titles, *rows]).split("\n")
    colours = [_COLOURS.get(str(row[1])) if row[1] != "up" else None for row in rows]
    return [("", None), (heading, "bright_black"), *zip(texts, colours, strict=True)]


def _fitted(sections: list[list[Line]], height: int) -> list[Line]:
    """The longest section gives way first."""
    heights = [min(len(section), height) for section in sections]
    while sum(heights) > max(0, height):
        heights[heights.index(max(heights))] -= 1
    fitted: list[Line] = []
    for section, room in zip(sections, heights, strict=True):
        if room == len(section):
            fitted += section
        elif room:
            titles = 0 if section[0][0] else 2
            rows = sorted(section[titles:], key=lambda line: line[1] is None)
            kept = (section[:titles] + rows)[: room - 1]
            fitted += [*kept, (f"and {len(section) - max(titles, len(kept))} more", "bright_black")]
    return fitted


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
