"""Checking a graph on this machine: the machine first, then each source and uplink for real."""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tickgate.cli.setup.probes import probe_sink, read_sources
from tickgate.cli.views.status import problems_of, spell_alarm, subject_of
from tickgate.config.plan import GraphPlan, SourcePlan
from tickgate.devices.buses.setup import Finding, setup_of
from tickgate.devices.machine import Machine
from tickgate.kit import DeviceError
from tickgate.readings.fields import owed
from tickgate.service.control.requests import StillWarming

_READ_S = 15.0
_WELL = {"source": "it gives readings", "sink": "it accepts us", "output": "its device takes what it is set to"}
_CAUSE = re.compile(r'(?:"[^"]*"|(?!\. ).)*', re.DOTALL)  # A full stop in what a device said does not end it.


def judge_running(plan: GraphPlan, status: dict[str, Any]) -> Iterator[Finding]:
    """The running gateway has the ports, and knows more of its uplinks than a login would show."""
    parts: dict[str, list[Any]] = {"source": plan.sources, "sink": plan.sinks, "output": plan.outputs}
    if any({part.name for part in each} != status.get(f"{kind}s", {}).keys() for kind, each in parts.items()):
        yield Finding("warning", "service", "it runs an older version of the graph file", "tickgate reload")
    for alarm in status.get("alarms", []):
        yield Finding("warning", "alarm", spell_alarm(alarm, status))
    problems = problems_of(status)
    for problem in problems:
        yield _problem(subject_of(problem), problem["text"])
    ailing = {subject_of(problem) for problem in problems}
    for kind in parts:
        for name, part in status.get(f"{kind}s", {}).items():
            if (subject := f'{kind} "{name}"') in ailing:
                continue
            if part["state"] == "paused":
                yield Finding("warning", subject, "it is paused", f"tickgate resume {name}")
            elif part.get("warming_up") or part["state"] == "asleep":
                yield Finding("ok", subject, part["reason"])
            elif part["state"] != "up":
                yield Finding("warning", subject, "nothing has come from it yet", "wait, and see: tickgate status")
            else:
                yield Finding("ok", subject, _WELL[kind])
            yield from _skips(subject, part)


async def try_parts(plan: GraphPlan, machine: Machine, folder: Path | None = None) -> list[Finding]:
    devices, findings = [], []
    for source in (source for source in plan.sources if not source.is_feed):
        if finding := await _try_gently(source, machine):
            findings.append(finding)
        else:
            devices.append(source)
    readings, *refusals = await asyncio.gather(
        read_sources(plan, devices, machine, _READ_S), *(probe_sink(plan, sink, machine, folder) for sink in plan.sinks)
    )
    assert isinstance(readings, list)
    for source, reading in zip(devices, readings, strict=True):
        subject = f'source "{source.name}"'
        if isinstance(reading, StillWarming):
            findings.append(Finding("ok", subject, str(reading).removeprefix(f"{subject}: ").partition(". ")[0]))
        elif isinstance(reading, Exception):
            findings.append(_problem(subject, str(reading).removeprefix(f"{subject}: ")))
        else:
            findings += _judge_reading(subject, source, reading)
    for sink, refusal in zip(plan.sinks, refusals, strict=True):
        subject = f'sink "{sink.name}"'
        is_untried = getattr(sink.uplink, "_is_singly", False)
        well = (
            "its server can be reached; no request was tried, since that is a message" if is_untried else _WELL["sink"]
        )
        findings.append(_problem(subject, str(refusal)) if refusal else Finding("ok", subject, well))
    for output in plan.outputs if not machine.marks_records_simulated else ():
        cause = "it was not tried, since that could switch it"
        findings.append(Finding("warning", output.bus_user.label, cause, "start the gateway, and run doctor again"))
    return findings


async def _try_gently(source: SourcePlan, machine: Machine) -> Finding | None:
    setup, user = None if source.replay else setup_of(source.address.bus_name), source.bus_user
    try:
        found = setup and await setup.try_gently(user, machine)
    except DeviceError as error:
        return _problem(user.label, str(error))
    return Finding("ok", user.label, found) if found else None


def _judge_reading(subject: str, source: SourcePlan, reading: dict[str, Any]) -> list[Finding]:
    missing = reading.get("missing", {})
    findings = [_problem(subject, f'field "{name}" has no value: {reason}') for name, reason in missing.items()]
    for name, field in owed(source.fields, reading["values"]).items():
        if field.kind != "event" and name not in {*reading["values"], *missing}:
            fix = field.advice or "If it is not just slow, check the sensor and the field's name."
            findings.append(Finding("warning", subject, f'field "{name}" has not come yet', fix))
    return (findings or [Finding("ok", subject, "it gives readings")]) + _skips(subject, reading)


def _skips(subject: str, part: dict[str, Any]) -> list[Finding]:
    """Beside readings they are no fault: most devices send more than is wanted."""
    return [Finding("ok", subject, each["text"]) for each in part.get("skipped", [])]


def _problem(subject: str, reason: str) -> Finding:
    """A reason is its cause, and then its fix."""
    cause = _CAUSE.match(reason)
    assert cause is not None
    fix = reason[cause.end() + 2 :]
    return Finding("problem", subject, cause[0], fix or "see the log: journalctl -u tickgate")
