"""`tickgate decode`."""

import json
import socket
import sys
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from io import BufferedIOBase
from typing import TYPE_CHECKING, cast

import click

from tickgate.cli.arguments import find_driver
from tickgate.cli.completion import driver_names
from tickgate.cli.views.terminal import printable
from tickgate.observability.tracebacks import Mistakes

if TYPE_CHECKING:
    from tickgate.config.plan import SourcePlan
    from tickgate.devices.sources.skips import Skips
    from tickgate.kit import BadFrame, Driver, Framer

_CAUSES_SHOWN = 5


@click.command()
@click.argument("driver", shell_complete=driver_names)
@click.argument("file", type=click.File("rb"))
@click.option("-o", "--option", "options", multiple=True, metavar="KEY=VALUE", help="A key of the source's table.")
def decode(driver: str, file: BufferedIOBase, options: tuple[str, ...]) -> None:
    """Turn a serial device's raw bytes into records. FILE may be - for stdin.

    \b
    tickgate decode nmea track.nmea
    tickgate decode lines log.csv -o 'columns=["temp", "rh"]'
    """
    from tickgate.devices.sources.sensor_names import Sorter
    from tickgate.devices.sources.skips import Skips, may_skip_silently
    from tickgate.devices.sources.validator import validator_for
    from tickgate.kit import BadFrame, DeviceError, SerialStreamDriver
    from tickgate.kit.drivers import listen_for_skips
    from tickgate.kit.framers import listen_for_strays
    from tickgate.readings.record import MICROSECOND_NS, Record, new_id

    name, driver_type = find_driver(driver)
    if not _can_decode(driver_type):
        raise click.UsageError(f'"{name}" is not a streaming serial device, so it has no bytes to decode')
    source = _source(driver, options)
    if not _can_decode(type(source.driver)):
        raise click.UsageError(f'this model of "{name}" answers only when asked, so it has no stream to decode')
    decoder = cast(SerialStreamDriver, source.driver)
    faults: Counter[str] = Counter()
    mistakes = Mistakes()
    listen_for_skips(decoder, (skips := Skips()).note)
    skips.is_driver_silent = may_skip_silently(decoder)

    def note(fault: str) -> None:
        faults[fault if fault in faults or len(faults) < _CAUSES_SHOWN else "other faults"] += 1

    def note_omitted(field: str, reason: str, value: object) -> None:
        note(f"field {field!r} left out: {reason}")

    sorter = Sorter(name, decoder, lambda: validator_for(source.raw_fields, note_omitted, source.calibrations))
    gateway, records, good, bad = socket.gethostname(), 0, 0, 0
    began_ns = time.time_ns() // MICROSECOND_NS * MICROSECOND_NS
    for frame in _frames(listen_for_strays(decoder.framer(), decoder.report_skipped), file, skips):
        skipped = skips.total
        try:
            if isinstance(frame, BadFrame):
                raise frame
            reading = sorter.clean(given) if (given := decoder.decode(frame)) else None
        except Exception as fault:
            bad += 1
            note(f"bad frame: {fault}" if isinstance(fault, DeviceError) else _own_mistake(mistakes, fault))
            continue
        good += 1
        if reading:
            origin, values, kinds = reading
            records += 1
            record = Record(gateway, origin, new_id(), began_ns + records * MICROSECOND_NS, values, kinds)
            sys.stdout.write(record.to_json() + "\n")
        elif not given and skips.total == skipped:
            skips.note_empty(frame)
    sys.stdout.flush()
    for cause, count in faults.items():
        click.echo(f"{count} × {cause}", err=True)
    for each in skips.as_data(has_readings=records + bad > 0):
        click.echo(printable(each["text"]), err=True)
    click.echo(_totals(records, good, bad, skips.total), err=True)
    _judge(name, good, bad + skips.total, mistakes)


def _judge(name: str, good: int, unread: int, mistakes: Mistakes) -> None:
    if mistakes.tracebacks:
        raise click.ClickException(f'driver "{name}" has a mistake: see the traceback above')
    if not good and not unread:
        raise click.ClickException("nothing to decode. Check that the file or pipe is not empty")
    if not good:
        raise click.ClickException(f'no good frame of "{name}". Check the driver, and that the file holds raw bytes')


def _own_mistake(mistakes: Mistakes, error: Exception) -> str:
    summary, is_new = mistakes.note(error)
    if is_new:
        click.echo(mistakes.tracebacks[summary], err=True)
    return f"the driver raised {summary}"


def _totals(records: int, good: int, bad: int, skipped: int) -> str:
    totals = f"{records} records, {bad} bad frames"
    if not records and skipped:
        return f"{totals}, {skipped} skipped"
    if not records and not bad:
        return f"{totals}, {good} frames with no reading" if good else f"{totals}: the input is empty"
    return totals


def _can_decode(driver: type["Driver"]) -> bool:
    from tickgate.kit.drivers import bus_name_of, decodes_replies, read_mode_of

    return decodes_replies(driver) or (bus_name_of(driver), read_mode_of(driver)) == ("serial", "streaming")


def _frames(framer: "Framer", file: BufferedIOBase, skips: "Skips") -> Iterator["bytes | BadFrame"]:
    has_frames = False
    while chunk := file.read1(16384):
        yield from (frames := framer.feed(chunk))
        has_frames |= bool(frames)
        if frames:
            skips.note_framed()
        else:
            skips.note_unframed(chunk)
        sys.stdout.flush()  # The file may be a live pipe.
    yield from (frames := framer.finish())
    if not frames and not has_frames:
        skips.give_up_unframed()


def _source(name: str, options: tuple[str, ...]) -> "SourcePlan":
    from tickgate.config.graph import parse_graph
    from tickgate.config.toml.problems import InvalidGraph

    lines = ["[source.file]", f"driver = {json.dumps(name, ensure_ascii=False)}", 'port = "-"', *map(_as_toml, options)]
    try:
        sources = parse_graph("\n".join(lines)).sources
    except InvalidGraph as errors:
        causes = [line.split(": ", 1)[1].removeprefix("source.file").lstrip(".: ") for line in str(errors).splitlines()]
        raise click.UsageError("; ".join(causes)) from None
    if not sources:
        raise click.UsageError("enabled=false leaves nothing to decode")
    return sources[0]


def _as_toml(option: str) -> str:
    """A value that is not TOML is text that was typed without quotes."""
    try:
        tomllib.loads(option)
    except ValueError:
        key, _, value = option.partition("=")
        return f"{key} = {json.dumps(value, ensure_ascii=False)}"
    return option
