"""Checking the `[output.NAME]` tables."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from tickgate.config.analysis.names import Resolver, Uses
from tickgate.config.analysis.routes import Routes
from tickgate.config.catalogue import driver_file
from tickgate.config.fingerprints import fingerprint_of
from tickgate.config.plan import EdgePlan, OutputPlan
from tickgate.config.sections.sources import check_tags, plan_simulation
from tickgate.config.sections.wiring import Inputs, Wiring
from tickgate.config.toml.problems import Problems, quote
from tickgate.config.toml.tables import Reader, keys_of
from tickgate.devices.buses.addresses import address_type
from tickgate.devices.outputs.settings import Limits, Rules
from tickgate.kit import Duration, Field, OptionError, OutputDriver, Setting, option
from tickgate.kit._texts import remembered_text
from tickgate.readings.expressions import STATISTICS, Expression, ExpressionError

_YEAR_S = 366 * 86400
_RULE_KEYS = ("on_when", "off_when", "value", "never_when")
_SWITCH_KEYS = ("on_when", "off_when", "active", "min_on", "min_off")
_NUMBER_KEYS = ("value", "min", "max", "unit")


@dataclass(frozen=True)
class OutputOptions:
    on_when: str | None = option(None, help="It goes on when this expression is true.")
    off_when: str | None = option(None, help="It goes off when this is true; by default, when on_when is not.")
    value: str | None = option(None, help="For an output that takes a number: the expression that gives it.")
    min: float | None = option(None, help="The lowest number that a rule or a command may set.")
    max: float | None = option(None, help="The highest.")
    unit: str = option("", help="The number's unit.")
    safe: Literal["off", "on"] | float | bool = option("off", help="Its state when nothing gives a reason for another.")
    active: Literal["high", "low"] | None = option(None, help="low if the load is on while the terminal is low.")
    stale_after: Duration | None = option(
        None, help="The age at which an input is stale; by default three of its intervals.", min=0.01, max=_YEAR_S
    )
    min_on: Duration = option(0.0, help="The rule cannot switch it off sooner.", min=0, max=_YEAR_S)
    min_off: Duration = option(0.0, help="Nothing can switch it on sooner.", min=0, max=_YEAR_S)
    max_on: Duration | None = option(None, help="It goes off after so long, and stays off.", min=0.01, max=_YEAR_S)
    never_when: str | None = option(None, help="It is off while this is true, or cannot be worked out.")
    never_with: list[str] = option([], help="The outputs that must be off while it is on.")
    remote: list[str] = option([], help="The MQTT or Home Assistant sinks whose broker may command it.")
    override_for: Duration = option(3600.0, help="How long a command lasts by default.", min=0.01, max=_YEAR_S)
    every: Duration = option(60.0, help="How often to emit its state while that does not change.", min=0.1, max=86400)
    timeout: Duration | None = option(None, help="The deadline of a write; by default the driver's.", min=0.001, max=60)
    tags: dict[str, str] = option({}, help="Text that each record carries.")
    sim: dict[str, Any] = option({}, help="Options of the simulated device.")
    enabled: bool = option(True, help="false keeps the table and leaves the device alone.")


def plan_output(
    reader: Reader, name: str, table: dict[str, Any], driver_type: type[OutputDriver[Any]] | None
) -> OutputPlan | None:
    """None if it is disabled or has errors. `connect_outputs` completes it."""
    path, problems = ("output", name), reader.problems
    errors = problems.count
    options = reader.build(OutputOptions, table, path)
    if driver_type is None or options is None:
        return None
    where = address_type(driver_type)
    if clash := keys_of(driver_type).keys() & {"driver", "from", *keys_of(OutputOptions), *keys_of(where)}:
        problems.error((*path, "driver"), f"this driver has an option with a reserved name: {min(clash)}")
        return None
    reader.refuse_unknown(table, path, OutputOptions, Inputs, where, driver_type, also=["driver"])
    are_keys_good = problems.count == errors
    address, driver = reader.build(where, table, path), reader.build(driver_type, table, path)
    rules = Rules(_expressions(problems, path, options))
    check_tags(problems, path, options.tags)
    if driver is None or address is None:
        return None
    try:
        limits = _limits(options, driver, table)
    except OptionError as error:
        if are_keys_good:
            problems.error((*path, error.key), str(error))
        return None
    state = {"value": Field("state", options.unit)} if driver.takes_number else {"on": Field("state", binary=True)}
    fields = state | {"cause": Field("state", text=True)}
    simulation = plan_simulation(reader, (*path, "sim"), driver, fields, options.sim)
    if not options.enabled:
        return None
    return OutputPlan(
        name,
        driver,
        address.for_driver(driver, table.keys()),
        fields,
        options.every,
        options.timeout or driver.default_timeout_s,
        options.tags,
        simulation,
        str(table["driver"]).strip(),
        fingerprint=fingerprint_of(table, reader.folder_of(path), "enabled", "every", "tags", "from", "never_with"),
        limits=limits,
        rules=rules,
        is_active_low=not driver.takes_number and (options.active or driver.default_active) == "low",
        stale_after_s=options.stale_after,
        never_with=frozenset(other.strip() for other in options.never_with),
        origin=_origin(table, reader.folder_of(path)),
        remote=dict.fromkeys(sink.strip() for sink in options.remote),
    )


def _origin(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    paths = [folder / file] if (file := driver_file(str(table["driver"]).strip())) else []
    texts = {os.path.abspath(path): remembered_text(path) for path in paths}  # noqa: PTH100 (as it is remembered)
    return {"table": table, "folder": str(folder), "files": texts}


def _expressions(problems: Problems, path: tuple[str, str], options: OutputOptions) -> dict[str, Expression]:
    expressions = {}
    for key in _RULE_KEYS:
        if (text := getattr(options, key)) is not None:
            try:
                expressions[key] = Expression(text)
            except ExpressionError as error:
                problems.error((*path, key), str(error))
    return expressions


def _limits(options: OutputOptions, driver: OutputDriver[Any], table: Mapping[str, Any]) -> Limits:
    """Raises OptionError."""
    for key in _SWITCH_KEYS if driver.takes_number else _NUMBER_KEYS:
        if key in table and driver.takes_number:
            raise OptionError(key, "this output takes a number, and this key is a switch's. Its rule is `value`")
        if key in table:
            raise OptionError(key, "this output is a switch, and this key is for a number. Its rule is `on_when`")
    if options.off_when is not None and options.on_when is None:
        raise OptionError("off_when", "needs `on_when` too, or nothing would switch it on")
    if options.on_when is not None and options.on_when.split() == (options.off_when or "").split():
        raise OptionError("off_when", "is the same as `on_when`, so it would never go on")
    max_on_s = options.max_on or math.inf
    if options.min_on > max_on_s:
        raise OptionError("min_on", "is longer than `max_on`")
    low = -math.inf if options.min is None else options.min
    high = math.inf if options.max is None else options.max
    if low > high:
        raise OptionError("min", "is above `max`")
    safe = _safe_number(options, driver, "safe" in table) if driver.takes_number else _safe_switch(options)
    return Limits(safe, options.min_on, options.min_off, max_on_s, options.override_for, low, high)


def _safe_switch(options: OutputOptions) -> bool:
    if options.safe not in ("off", "on", 0, 1):
        raise OptionError("safe", 'this output is a switch, so it is "on" or "off"')
    is_on = options.safe in ("on", 1)
    for key in ("max_on", "never_when", "never_with") if is_on else ():
        if getattr(options, key):
            raise OptionError(key, 'it would hold the output off, but safe = "on". Take one of the two out')
    return is_on


def _safe_number(options: OutputOptions, driver: OutputDriver[Any], is_given: bool) -> Setting:
    if options.safe == "on" or options.safe is True:
        raise OptionError("safe", "this output takes a number; give the one that is safe")
    safe = 0.0 if options.safe == "off" else float(options.safe)
    if not is_given and ((options.min or 0) > 0 or (options.max or 0) < 0):
        raise OptionError("safe", "is 0 by default, which is outside `min` to `max`. Give the number that is safe")
    for key, number in (("min", options.min), ("max", options.max), ("safe", safe)):
        try:
            safe = safe if number is None else float(driver.nearest(number))
        except ValueError as error:
            raise OptionError(key, str(error)) from None
    return safe


def connect_outputs(
    reader: Reader, wiring: Wiring, resolver: Resolver, tables: Mapping[str, Mapping[str, Any]]
) -> list[OutputPlan]:
    """With their inputs, and each `never_with` from both sides."""
    enabled = [each for each in resolver.routes.sources.values() if isinstance(each, OutputPlan)]
    outputs = dict.fromkeys(tables) | {output.name: output for output in enabled}
    partners: dict[str, set[str]] = {output.name: set() for output in enabled}
    for output in enabled:
        for other in sorted(output.never_with):
            if _may_pair(reader.problems, output.name, other, outputs):
                partners[output.name].add(other)
                partners[other].add(output.name)
    connected = [_connect(reader, wiring, resolver, output, tables[output.name]) for output in enabled]
    return [replace(output, never_with=frozenset(partners[output.name])) for output in connected]


def _may_pair(problems: Problems, name: str, other: str, outputs: Mapping[str, OutputPlan | None]) -> bool:
    path = ("output", name, "never_with")
    if other == name:
        problems.error(path, "names the output itself")
    elif other not in outputs:
        problems.unknown(path, "output", other, outputs.keys() - {name})
    elif (partner := outputs[other]) is None:
        problems.warn(path, f"{quote(other)} is disabled, so nothing confirms that it is off")
    elif partner.limits.safe is True:
        problems.error(path, f'{quote(other)} has safe = "on", so it can go on at any time')
    else:
        return True
    return False


def _first_words(output: OutputPlan) -> set[str]:
    """Of its rules' dotted names, but for those that may be a field and its statistic."""
    dotted = [each for expression in output.rules.expressions.values() for each in expression.dotted.values()]
    return {each.words[0] for each in dotted if each.is_quoted or each.words[2:] or each.words[1] not in STATISTICS}


def _plain_names(output: OutputPlan) -> set[str]:
    """Those of its rules' names that tell no source or node."""
    parts = _first_words(output)
    return {
        name
        for expression in output.rules.expressions.values()
        for name in expression.fields
        if name not in expression.dotted or expression.dotted[name].words[0] not in parts
    }


def _nodes_beside(wiring: Wiring, routes: Routes, output: OutputPlan, edges: list[EdgePlan]) -> list[EdgePlan]:
    """From the nodes that its rules name, and that do not reach it by `edges`. An alarm's name is also its field's."""
    arriving = routes.arriving(edges)
    fields = _plain_names(output) - {
        name for supply in routes.supplies.arriving(edges).values() for name in supply.fields
    }
    words = _first_words(output) | {name for name in fields & routes.alarms.keys() if name in _events(routes, name)}
    words -= {name for origin, route in arriving.items() for name in (*origin, *route.ever)}
    return [EdgePlan(name, "out", "latest", 1) for name in sorted(words) if wiring.has_plain_output(name)]


def _events(routes: Routes, alarm: str) -> Collection[str]:
    return routes.alarms[alarm].options.events(alarm)


def _connect(
    reader: Reader, wiring: Wiring, resolver: Resolver, output: OutputPlan, table: Mapping[str, Any]
) -> OutputPlan:
    path, problems, sources = ("output", output.name), reader.problems, resolver.routes.sources
    inputs = reader.build(Inputs, table, path) or Inputs()
    for at, entry in enumerate(inputs.from_ or ()):
        if isinstance(entry, dict) and {"policy", "capacity"} & {key.lower() for key in entry}:
            problems.error((*path, "from", at), "an output queues nothing, so it takes no `policy` or `capacity`")
    if inputs.from_ is None:
        edges = [EdgePlan(name, "out", "latest", 1) for name in sources if name != output.name]
    else:
        edges = wiring.connect(path, inputs, "latest", None)
    named = _nodes_beside(wiring, resolver.routes, output, edges)
    if inputs.from_ is None and not _plain_names(output) - {edge.node for edge in named}:
        # A source's readings must not also come around a node that passes them on. A plain name needs them unchanged.
        passed = {source for source, stream in resolver.routes.arriving(named) if stream is None}
        edges = [edge for edge in edges if edge.node not in passed - _first_words(output)]
    edges += named
    uses: Uses = {(key,): (expression, expression.fields) for key, expression in output.rules.expressions.items()}
    age_s = output.stale_after_s
    names = resolver.resolve(path, edges, uses, age_s, as_one=True, age_key="stale_after", reads_levels=True)
    used = {each.declarer for each in names.inputs.values()}
    if inputs.from_ is None:
        own = {each.declarer for each in names.inputs.values() if each.stream is None}
        edges = [edge for edge in edges if edge in named or edge.node in own]
    wiring.note_reader(output.name, edges)
    if inputs.from_ is not None and not uses:
        problems.warn((*path, "from"), "it has no rule to read these, so only commands switch it")
    if output.stale_after_s and not any(expression.fields for expression in output.rules.expressions.values()):
        problems.warn((*path, "stale_after"), "no rule of this output reads a field, so this key does nothing")
    if output.limits.min_on_s and "on_when" not in table:
        problems.warn((*path, "min_on"), "it binds only `on_when`, and no command, so this key does nothing here")
    for name in sorted(name for name in used if name in sources and sources[name].replay):
        problems.warn(path, f"{quote(name)} is a replay, which never switches anything, so this output stays safe")
    rules = replace(output.rules, names=names)
    return replace(output, edges=edges, rules=rules, fingerprint=(output.fingerprint, names))
