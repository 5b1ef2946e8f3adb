"""What is wrong with a sink, in words. Loaded only when there is something to say."""

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from tickgate.delivery.spool.backlog import Backlog
from tickgate.delivery.store.database import DEAD_LETTERS, LaneKey, Usage
from tickgate.kit.uplinks import unwrapped
from tickgate.observability.health import Problem

if TYPE_CHECKING:
    from tickgate.delivery.sender import Sender

OF_LATE_S = 300.0

_GROWING_FOR_S = 120.0
_NAMED_TOPICS = 10
_LOSSES = {
    "dropped": "its backlog is full, and {} of the oldest records were dropped. Mend the uplink, or raise its spool.",
    "rejected": "the server refused {} of its records, which are not sent again. {words}",
    "dead_letters_dropped": "{} of the records that were set aside are dropped, for lack of room. "
    "See `tickgate rejected`, then retry or clear the rest.",
}


def problems_of(sender: "Sender", spools: bool, now: float) -> list[Problem]:
    found = [*_denials(sender), *_pressure(sender, spools, now)]
    down = [each for each in sender.health.problems() if not any(text.startswith(each.text) for text, _ in found)]
    return down + [Problem("sink", sender.name, text, since) for text, since in found]


def why_stalled(sender: "Sender", awaits_clock: bool) -> str:
    if sender.is_calling and not unwrapped(sender.uplink).uses_network:
        return "records wait, and a write has not finished. Check the disk, or what reads the output."
    if sender.is_calling:
        return "records wait, and the server has not answered. Check the network and the server."
    if awaits_clock:
        return "records wait for the clock to be set. Check the time service, or lower clock_wait."
    if sender.triage and (words := sender.triage.doubt()):
        return words
    if sender.backlog.is_held:
        return "records wait for a checkpoint that the disk has not finished. Check the card."
    return "records wait in a spool that cannot be read. Check the card."


def orphans(usage: Mapping[LaneKey, Usage], sink_names: Collection[str]) -> dict[str, str]:
    """What to say of each stored backlog that none of these sinks will deliver, by its sink's name."""
    counts: dict[str, int] = {}
    for (name, lane), used in usage.items():
        if name not in sink_names and lane != DEAD_LETTERS and used.records:
            counts[name] = counts.get(name, 0) + used.records
    fix = 'Give a sink that name to deliver them; one of type = "file" puts them in a file.'
    return {
        name: f'the spool keeps {count} records of sink "{name}", which is not running. {fix}'
        for name, count in counts.items()
    }


def _denials(sender: "Sender") -> Iterator[tuple[str, float]]:
    by_reason: dict[str, tuple[int, float]] = {}
    for reason, count, since in sender.triage.denials() if sender.triage else ():
        before, earliest = by_reason.get(reason, (0, since))
        by_reason[reason] = before + count, min(earliest, since)
    denials = list(by_reason.items())
    for reason, (count, since) in denials[:_NAMED_TOPICS]:
        yield f"{reason} Its records are kept until then ({count} so far).", since
    if rest := [since for _, (_, since) in denials[_NAMED_TOPICS:]]:
        yield f"more topics are denied ({len(rest)}), and their records are kept. See the server's log.", min(rest)


def _pressure(sender: "Sender", spools: bool, now: float) -> Iterator[tuple[str, float]]:
    backlog = sender.backlog
    for kind, (count, since, last) in backlog.recent.items():
        if kind == "merged":
            if _is_still_full(backlog):
                fix = "Mend the uplink, or raise its spool" if backlog.stored_count() else "Mend the uplink or the disk"
                yield f"its backlog is full, so the oldest records are being merged into summaries. {fix}.", since
        elif now - last >= OF_LATE_S:
            continue
        elif kind == "by_server":
            yield sender.last_loss, since
        else:
            fix = "See `tickgate rejected`." if spools else "With no spool, they are not kept."
            yield _LOSSES[kind].format(count, words=f"{fix} The last: {sender.last_rejection}"), since
    is_growing = now - sender.growing_since >= _GROWING_FOR_S and backlog.queued_count() > sender.limit
    if is_growing and sender.health.state == "up":
        text = f"records come faster than the server takes them, and {backlog.queued_count()} wait."
        yield f"{text} Send fewer, with a window or `every`, or raise the limit of the link.", sender.growing_since


def _is_still_full(backlog: Backlog) -> bool:
    in_memory = len(backlog) - backlog.stored_count()
    return in_memory > backlog.rules.early_records // 4 or (
        len(backlog) > 0 and backlog.stored_bytes() > backlog.max_bytes / 2
    )
