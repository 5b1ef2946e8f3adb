"""The four kinds of plug-in: where ours are, and what another package's entry point must name."""

import inspect
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from tickgate.config.plugins import BrokenPlugin, Plugins, Unfit, class_in, folders_with
from tickgate.config.toml.problems import InvalidGraph
from tickgate.devices.buses.addresses import address_type
from tickgate.devices.buses.lookup import UnknownBus
from tickgate.kit import Driver, Uplink
from tickgate.kit._texts import remembering
from tickgate.nodes.options import NodeOptions

if TYPE_CHECKING:
    from tickgate.kit import OutputDriver

T = TypeVar("T")

FEED_DRIVERS = {"mqtt": "tickgate.config.sections.mqtt_feed:MqttFeed"}
DEVICELESS_DRIVERS = FEED_DRIVERS | {
    "health": "tickgate.config.sections.health_source:GatewayHealth",
    "mqtt_json": "tickgate.devices.buses.mqtt.driver:MqttJson",
}

# A table, since a node's module is public, and is not always named as its type is.
_NODE_TYPES = {
    "alarm": "tickgate.nodes.alarm_options:AlarmOptions",
    "breaker": "tickgate.nodes.breaker:BreakerOptions",
    "control": "tickgate.nodes.control:ControlOptions",
    "deadband": "tickgate.nodes.deadband:DeadbandOptions",
    "derive": "tickgate.nodes.derive_options:DeriveOptions",
    "exactly_once": "tickgate.nodes.exactly_once:ExactlyOnceOptions",
    "filter": "tickgate.nodes.filter_options:FilterOptions",
    "merge": "tickgate.nodes.merges:MergeOptions",
    "python": "tickgate.nodes.python:PythonOptions",
    "rate": "tickgate.nodes.rate:RateOptions",
    "router": "tickgate.nodes.router_options:RouterOptions",
    "smooth": "tickgate.nodes.smooth:SmoothOptions",
    "throttle": "tickgate.nodes.throttle:ThrottleOptions",
    "total": "tickgate.nodes.total_options:TotalOptions",
    "window": "tickgate.nodes.windows:WindowOptions",
}


@cache
def _our_drivers() -> dict[str, str]:
    package = "tickgate_drivers"
    classes = {name: f"{package}.{name}.driver" for name in folders_with(package, "driver.py")}
    profiles = {name: f"{package}.{name}" for name in folders_with(package, "profile.toml")}
    return classes | profiles | DEVICELESS_DRIVERS


@cache
def _our_outputs() -> dict[str, str]:
    return {name: f"tickgate_drivers.{name}.output" for name in folders_with("tickgate_drivers", "output.py")}


@cache
def _our_sinks() -> dict[str, str]:
    return {name: f"tickgate.uplinks.{name}.uplink" for name in folders_with("tickgate.uplinks", "uplink.py")}


def _as_driver(found: Any) -> type[Driver]:
    """A driver's class, or a package that holds profile.toml."""
    if inspect.ismodule(found) and hasattr(found, "__path__"):
        with remembering({}):  # It is part of a program, which an upgrade replaces.
            return _load_profile(Path(next(iter(found.__path__)), "profile.toml"))
    driver: type[Driver] = _on_known_bus(class_in(found, Driver))
    return driver


def _as_output(found: Any) -> "type[OutputDriver[Any]]":
    from tickgate.kit import OutputDriver

    driver: type[OutputDriver[Any]] = _on_known_bus(class_in(found, OutputDriver))
    return driver


def _on_known_bus(driver: Any) -> Any:
    try:
        address_type(driver)
    except UnknownBus as error:
        raise Unfit(f"cannot be used: {error}") from None
    return driver


def _as_node(found: Any) -> type[NodeOptions]:
    """Another package names what a `python` node's `class` would: a Node class, or a function that makes a node."""
    if isinstance(found, type) and issubclass(found, NodeOptions):
        return found
    from tickgate.nodes.installed import makes_nodes, options_for

    if not makes_nodes(found):
        raise Unfit("is neither a tickgate.core.Node class nor a function, with a name as its first argument")
    return options_for(found)


def _as_sink(found: Any) -> type[Uplink]:
    uplink: type[Uplink] = class_in(found, Uplink)
    return uplink


DRIVERS = Plugins("driver", "tickgate.drivers", _our_drivers, _as_driver)
OUTPUTS = Plugins("driver", "tickgate.outputs", _our_outputs, _as_output)
NODES = Plugins("type", "tickgate.nodes", lambda: _NODE_TYPES, _as_node)
SINKS = Plugins("type", "tickgate.sinks", _our_sinks, _as_sink)

BY_SECTION: dict[str, Plugins[Any]] = {"source": DRIVERS, "node": NODES, "sink": SINKS, "output": OUTPUTS}


def driver_names() -> list[str]:
    """Of sources and of outputs."""
    return sorted({*DRIVERS.names(), *OUTPUTS.names()})


def working_drivers(on_broken: Callable[[BrokenPlugin], object] = lambda error: None) -> dict[str, type[Driver]]:
    """It imports them all."""
    drivers = {}
    for name in DRIVERS.names():
        try:
            drivers[name] = DRIVERS.load(name)
        except BrokenPlugin as error:
            on_broken(error)
    return drivers


def driver_file(written: str) -> str | None:
    """The path in a `driver` that names a profile or a Python file, without any ":Class" after it."""
    written = written.strip()
    if (file := written.rpartition(":")[0]).lower().endswith(".py"):
        return file
    return written if "/" in written or written.lower().endswith((".toml", ".py")) else None


def load_driver(name_or_path: str | Path, folder: Path = Path()) -> type[Driver]:
    """An installed driver, or a file's, whose path starts from `folder`. Raises UnknownPlugin or BrokenPlugin."""
    written = str(name_or_path).strip()
    file = driver_file(written)
    if file and file.lower().endswith(".py"):
        return _load_python(folder / file, written[len(file) + 1 :].strip(), _as_driver)
    if file or isinstance(name_or_path, Path):
        return _load_profile(folder / written)
    return DRIVERS.load(written)


def load_output(written: str, folder: Path = Path()) -> "type[OutputDriver[Any]]":
    """As `load_driver`, for an output."""
    written = written.strip()
    if (file := driver_file(written)) and file.lower().endswith(".py"):
        return _load_python(folder / file, written[len(file) + 1 :].strip(), _as_output)
    if file:
        raise BrokenPlugin("an output's driver is a name or a Python file. A profile can only read")
    return OUTPUTS.load(written)


def _load_python(path: Path, class_name: str, accept: Callable[[Any], T]) -> T:
    from tickgate.config.driver_files import run_file
    from tickgate.observability.tracebacks import explain

    module = run_file(path)
    try:
        return accept(getattr(module, class_name, None) if class_name else module)
    except Unfit as error:
        fix = f'. Name one, as in "{path.name}:Name"' if re.search(r"and has (?!0)", str(error)) else ""
        raise BrokenPlugin(f"{path}: {class_name or 'it'} {error}{fix}") from None
    except Exception as error:  # Such as an annotation that names nothing.
        raise BrokenPlugin(f"{path}: {explain(error)}") from None


def _load_profile(path: Path) -> type[Driver]:
    from tickgate.config.profiles import load_profile

    try:
        return load_profile(path)
    except InvalidGraph as errors:
        raise BrokenPlugin(str(errors)) from None
