"""A user's own node, named in a graph file."""

import importlib
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from tickgate.core import Message, Node
from tickgate.kit import OptionError, option
from tickgate.kit._texts import recall
from tickgate.nodes.options import NodeContext, NodeOptions
from tickgate.readings import Field, Record
from tickgate.readings.fields import MAX_MAGNITUDE

_TRIAL_NAME = "check"


class FactoryOptions(NodeOptions):
    """For a node that someone else's class or function makes. Checking makes one, which is never started."""

    makes_values = True

    def _try_out(self, factory: Callable[..., object], arguments: Mapping[str, Any]) -> None:
        self._factory, self._arguments = factory, arguments
        self._outputs = _wired_outputs(self._make(_TRIAL_NAME))

    def outputs(self) -> list[str]:
        return self._outputs

    def fields_out(self, fields: Mapping[str, Field]) -> None:
        return None

    def build(self, context: NodeContext) -> Node:
        node = self._make(context.name)
        node._runner.check_output(partial(_only_records, self._outputs))
        return node

    def _make(self, name: str) -> Node:
        try:
            node = self._factory(name, **self._arguments)
        except (Exception, SystemExit) as error:
            key = "options" if self._arguments else "class"
            raise OptionError(key, f"calling it as (name, **options) raised {_explain(error)}") from error
        if not isinstance(node, Node):
            raise OptionError("class", f"it must make a tickgate.core.Node, not {type(node).__name__}")
        if getattr(node, "name", None) != name or not hasattr(node, "inputs"):
            raise OptionError("class", "it must hand its first argument on: super().__init__(name, inputs, outputs)")
        return node


@dataclass
class PythonOptions(FactoryOptions):
    """Runs a Node class of your own. Checking imports it and makes one, which is never started."""

    # A Path, so that it comes joined to the graph file's folder.
    class_: Path = option(help='A Node class, or a function that makes a node: "file.py:Name" or "module:Name".')
    options: dict[str, Any] = option({}, help="Its keyword arguments.")

    def __post_init__(self) -> None:
        self._try_out(_load(str(self.class_)), self.options)


def _load(reference: str) -> Callable[..., object]:
    place, _, name = reference.rpartition(":")
    if not place or not name.strip().isidentifier():
        raise OptionError("class", 'expected "file.py:Name" or "module:Name"')
    path = Path(place.strip())
    try:
        module = _run_file(path) if path.suffix == ".py" else importlib.import_module(path.name)
    except _NoFile:
        raise OptionError("class", f"there is no file {path}") from None
    except (Exception, SystemExit) as error:
        raise OptionError("class", f"importing {path.name} raised {_explain(error)}") from None
    factory: Callable[..., object] | None = getattr(module, name.strip(), None)
    if not callable(factory):
        raise OptionError("class", f'{path.name} has no class or function "{name}"')
    return factory


def _run_file(path: Path) -> object:
    """Afresh each time, so that a reload sees an edit, and under a name that hides no installed module."""
    module = type(sys)(f"tickgate_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # A dataclass looks its module up.
    exec(compile(recall(path, _read_source), path, "exec"), module.__dict__)
    return module


class _NoFile(Exception):
    pass


def _read_source(path: Path) -> str:
    if not path.is_file():
        raise _NoFile
    return decode_source(path.read_bytes())


def _explain(error: BaseException) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__ and f.filename[0] != "<"]
    frames = [frame for frame in frames if frame.filename != importlib.__file__]
    place = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def _wired_outputs(node: Node) -> list[str]:
    if not any(port.name == "in" and issubclass(Record, port.classes) for port in node.inputs):
        raise OptionError("class", 'it needs an input named "in" that takes records: tickgate.nodes.ports.RECORDS_IN')
    outputs = [port.name for port in node.outputs if port.name != "error" and issubclass(Record, port.classes)]
    if not outputs:
        raise OptionError("class", "it needs an output that sends records: tickgate.nodes.ports.RECORDS_OUT")
    return outputs


def _only_records(ports: list[str], port: str, msg: Message) -> Message:
    """What a sink could not take raises in the node that made it, where it is counted and logged."""
    if port in ports:
        if not msg.is_data() or not isinstance(msg.payload, Record):
            raise TypeError(f'"{port}" sends DATA with a Record, not {msg.type} with {type(msg.payload).__name__}')
        _check_record(msg.payload)
        if msg.payload.is_event and not msg.urgent:
            msg = msg.with_payload(msg.payload)
            msg.urgent = True
    return msg


def _check_record(record: Record) -> None:
    for name, value in record.values.items():
        is_number = isinstance(value, int | float) and abs(value) <= MAX_MAGNITUDE
        if not isinstance(name, str) or not (is_number or isinstance(value, str)):
            raise ValueError(f"field {name!r} must be a finite number, a flag or text, not {value!r:.40}")
    if not isinstance(record.time_ns, int):
        raise TypeError("a record's time_ns is a whole number")
    record.to_json()  # Raises for anything else that no sink could store.
