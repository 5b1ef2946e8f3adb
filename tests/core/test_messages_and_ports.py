import itertools
import uuid
from typing import Annotated, Literal, NewType, TypedDict

import pytest

from core.graphs import (
    Burst,
    Keyed,
    Sink,
    chain,
    data,
    inlet,
    outlet,
    run,
    scheduler_for,
)
from tickgate.core import (
    Message,
    MessageType,
    Node,
    PortSpec,
    PutResult,
    Subgraph,
    WiringError,
)
from tickgate.core.policies import (
    Routable,
    drop,
)


def test_a_message_gets_its_own_lasting_trace_id():
    message = data(1)
    assert uuid.UUID(message.get_trace_id()).version == 4
    assert message.get_trace_id() == message.headers["trace_id"] != data(1).get_trace_id()


def test_the_timestamp_is_when_the_message_was_made_not_when_it_was_asked_for(monkeypatch):
    monkeypatch.setattr("tickgate.core.message.time", itertools.count(100.0).__next__)
    first, second = data(1), data(2)
    assert (second.get_timestamp(), first.get_timestamp(), first.headers["timestamp"]) == (101, 100, 100)


def test_given_headers_win_and_the_callers_dict_is_left_alone():
    given = {"timestamp": 12.5}
    message = Message(type=MessageType.DATA, payload=1, headers=given).with_headers(trace_id="mine")
    assert (message.get_trace_id(), message.get_timestamp(), given) == ("mine", 12.5, {"timestamp": 12.5})


def test_a_new_payload_keeps_a_trace_id_that_is_asked_for_only_later():
    original = data(1)
    copy = original.with_payload(2)
    assert (copy.get_trace_id(), copy.get_timestamp()) == (original.get_trace_id(), original.get_timestamp())


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (int, 1, 1.5),
        (float, 1, "1"),
        (int | None, None, "x"),
        ((str, bytes), b"", 1),
        (list[int], [1], (1,)),
        (Annotated[int, "Pa"], 1, "x"),
        (Literal["on", "off"], "on", 1),
        (NewType("Id", str), "a", 1),
        (TypedDict("Row", {"a": int}), {"a": 1}, 1),
        (Routable, Keyed("a"), 1),
    ],
)
def test_an_output_takes_only_its_type(schema, good, bad):
    node = Burst(schema=schema)
    assert node.emit("out", data(good)) is PutResult.OK
    with pytest.raises(TypeError, match="source:out sends"):
        node.emit("out", data(bad))


def test_a_schema_that_is_no_type_is_refused_where_it_is_written():
    with pytest.raises(TypeError, match="port \"in\": 'int' cannot be checked"):
        PortSpec("in", "int")


@pytest.mark.parametrize(("sent", "taken"), [(int, str), (float, int), (float, bool), (str | bytes, float)])
def test_a_type_mismatch_is_caught_before_running(sent, taken):
    with pytest.raises(WiringError, match="type mismatch on source:out->sink:in"):
        scheduler_for(chain(Burst(schema=sent), Sink(schema=taken)))


@pytest.mark.parametrize(("sent", "taken"), [(int, float), (None, int), (int, None), (int, int | str)])
def test_compatible_ports_connect(sent, taken):
    run(chain(Burst([1], schema=sent), sink := Sink(schema=taken)))
    assert sink.got == [1]


def test_a_payload_that_one_input_refuses_still_reaches_the_others():
    graph = Subgraph.from_nodes("g", [source := Burst([1, "x"]), strict := Sink("strict", int), lax := Sink("lax")])
    for name in "strict", "lax":
        graph.connect(("source", "out"), (name, "in"))
    run(graph)
    assert (strict.got, lax.got, source.get_counts().errors) == ([1], [1, "x"], 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.connect(("nobody", "out"), ("sink", "in")), 'no node "nobody"'),
        (lambda g: g.connect(("source", "out"), ("sink", "inn")), 'no input "inn"; it has: in'),
        (lambda g: g.connect(("source", "out"), ("sink", "in"), capacity=0), "capacity is 1 or more"),
        (lambda g: g.connect(("source", "out"), ("sink", "in"), policy=drop), "a policy is"),
        (lambda g: g.connect(("source", "out"), ("sink", "in")), "connected twice"),
        (lambda g: g.add_node(Sink()), 'already has a node named "sink"'),
        (lambda g: g.add_node(Subgraph.from_nodes("inner", [g.nodes["sink"]])), "registered twice"),
        (lambda g: g.add_node(Node("n", [outlet()])), 'lists the output "out" as an input'),
        (lambda g: g.add_node(Node("n", [inlet(), inlet()])), 'two inputs named "in"'),
    ],
)
def test_a_wiring_mistake_is_named(mistake, message):
    def build():
        mistake(graph := chain(Burst(), Sink()))
        scheduler_for(graph)

    with pytest.raises(WiringError, match=message):
        build()
