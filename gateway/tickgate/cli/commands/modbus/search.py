"""Asking Modbus units, through the same bus as a running gateway's."""

import asyncio
import json
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import click

from tickgate.cli.commands.modbus.guesses import Guess, Span, Wanted, guesses
from tickgate.cli.views.terminal import show_progress
from tickgate.devices.buses.modbus.address import ModbusAddress
from tickgate.devices.buses.modbus.bus import ModbusBus
from tickgate.devices.buses.modbus.link import shared_bus
from tickgate.devices.buses.registry import Buses
from tickgate.devices.machine import Machine
from tickgate.kit import BadFrame, ModbusDriver, ModbusException, NoReply, OptionError, SerialSettings, Unreachable
from tickgate.kit.quantities import format_duration

T = TypeVar("T")

_BAUDS = (9600, 19200, 2400, 4800, 38400, 115200, 57600, 1200)
_PARITIES = ("none", "even", "odd")
_KEYS = ("host", "port", "framing", "baud", "parity", "stop_bits")
_SHOWN_GUESSES = 5
_SILENT = "Check the wiring (try A and B swapped) and the unit's power, raise --timeout, or add --try-all."


def addresses_to_try(where: dict[str, Any], try_all: bool) -> list[ModbusAddress]:
    if where["host"] is None and (where["port"] or "0").isdecimal():
        raise click.UsageError("give --port, such as /dev/ttyUSB0, for a serial line, or --host for Modbus TCP")
    if try_all and where["host"] is not None:
        raise click.UsageError("--try-all is for a serial port. With --host, set the line up on the gateway itself")
    bauds: Sequence[Any] = _BAUDS if try_all and not where["baud"] else [where["baud"]]
    parities: Sequence[Any] = _PARITIES if try_all and not where["parity"] else [where["parity"]]
    try:
        return [ModbusAddress(**where | {"baud": baud, "parity": parity}) for parity in parities for baud in bauds]
    except OptionError as error:
        raise click.BadParameter(str(error), param_hint=f"--{error.key.replace('_', '-')}") from None


def scan_units(addresses: list[ModbusAddress], units: list[int], timeout_s: float, as_json: bool) -> None:
    found: list[dict[str, Any]] = []

    async def scan() -> None:
        for address in addresses:
            with _opened(address) as bus:
                for done, unit_id in enumerate(units):
                    show_progress(f"{_described(address)}: unit {unit_id} ({done + 1} of {len(units)})")
                    if await _answers(bus, address, unit_id, timeout_s):
                        found.append({"unit_id": unit_id, **_keys(address)})
                        if not as_json:
                            show_progress("")
                            click.echo(f"unit {unit_id} on {_described(address)}")
            if found:
                return

    try:
        _run(scan())
    finally:  # After Ctrl-C too.
        if as_json:
            click.echo(json.dumps(found, indent=2))
    if not found:
        raise click.ClickException(f"no unit answered on {addresses[0].name}. {_advice(addresses[0])}")


def probe_register(
    addresses: list[ModbusAddress], unit_id: int, wanted: Wanted, timeout_s: float, as_json: bool
) -> None:
    if not wanted.spans():
        raise click.BadParameter("is neither an address nor a number such as 30001 or 400001", param_hint="--register")
    address, replies = _run(_read_around(addresses, unit_id, wanted, timeout_s))
    if not replies:
        raise click.ClickException(f"unit {unit_id} refuses every address near {wanted.register}. Check the manual.")
    if not (found := guesses(wanted, replies)[:_SHOWN_GUESSES]):
        longest = {(function, at): data for (function, at, _), data in sorted(replies.items())}
        held = [f"  function {function}, address {at}: {data.hex(' ', 2)}" for (function, at), data in longest.items()]
        miss = f"nothing near register {wanted.register} reads as {wanted.displayed}"
        raise click.ClickException("\n".join([f"{miss}. Check the display, or raise --tolerance. It holds:", *held]))
    keys = {"driver": "modbus", **_keys(address), "unit_id": unit_id}
    if timeout_s > ModbusDriver.default_timeout_s:
        keys["timeout"] = f"{timeout_s:g}s"
    toml = _toml(keys, wanted.name, found)
    matches = [{**guess.keys, "value": guess.value} for guess in found]
    click.echo(json.dumps({"source": keys, "matches": matches, "toml": toml}, indent=2) if as_json else toml)


async def _read_around(
    addresses: list[ModbusAddress], unit_id: int, wanted: Wanted, timeout_s: float
) -> tuple[ModbusAddress, dict[Span, bytes]]:
    spans = wanted.spans()
    for address in addresses:
        with _opened(address) as bus:
            show_progress(f"{_described(address)}: unit {unit_id}")
            if not await _answers(bus, address, unit_id, timeout_s, spans[0]):
                continue
            replies = {}
            for done, span in enumerate(spans):
                show_progress(f"{_described(address)}: request {done + 1} of {len(spans)}")
                with suppress(ModbusException, NoReply, BadFrame):
                    replies[span] = await bus.read(unit_id, *span, timeout_s)
            return address, replies
    raise click.ClickException(f"unit {unit_id} does not answer on {addresses[0].name}. {_advice(addresses[0])}")


async def _answers(bus: ModbusBus, address: ModbusAddress, unit_id: int, timeout_s: float, *first: Span) -> bool:
    """A refusal is an answer too. Some units ignore a function that they lack, so both are tried."""
    for span in dict.fromkeys([*first, (3, 0, 2), (4, 0, 2)]):
        try:
            await bus.read(unit_id, *span, timeout_s)
        except ModbusException:
            return True
        except NoReply:
            continue
        except BadFrame as error:
            show_progress("")
            click.echo(f"{_described(address)}: {error}", err=True)
            return False
        return True
    return False


def _toml(keys: dict[str, Any], name: str, found: list[Guess]) -> str:
    def line(guess: Guess) -> str:
        pairs = ", ".join(f"{key} = {json.dumps(value)}" for key, value in guess.keys.items())
        return f"registers.{name} = {{ {pairs} }}  # reads {guess.value:.10g}"

    lines = ["[source.meter]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())]
    lines.append(line(found[0]))
    if found[1:]:
        lines += ["# These fit too. The manual, or a probe at another value, tells them apart."]
        lines += [f"# {line(guess)}" for guess in found[1:]]
    return "\n".join(lines)


@contextmanager
def _opened(address: ModbusAddress) -> Iterator[ModbusBus]:
    with closing(Buses(Machine())) as buses:
        yield shared_bus(buses, address, SerialSettings())


def _run(work: Coroutine[None, None, T]) -> T:
    try:
        return asyncio.run(work)
    except Unreachable as error:
        raise click.ClickException(str(error)) from None
    finally:
        show_progress("")


def _keys(address: ModbusAddress) -> dict[str, Any]:
    keys = {key: getattr(address, key) for key in _KEYS if getattr(address, key) is not None}
    keys |= {key: format_duration(wait_s) for key in ("settle", "pause") if (wait_s := getattr(address, key))}
    if address.host is not None:
        return keys | {"port": address.carrier.tcp_port}
    line = address.settings(SerialSettings())
    return keys | {"baud": line.baud, "parity": line.parity}


def _described(address: ModbusAddress) -> str:
    line = address.settings(SerialSettings())
    return address.name if address.host else f"{address.name}, {line.baud} baud, parity {line.parity}"


def _advice(address: ModbusAddress) -> str:
    return _SILENT if address.host is None else "Raise --timeout, or try --framing rtu, or unit 0 or 255."
