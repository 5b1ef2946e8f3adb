import pytest

from support.gateway import json_lines, tickgate
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph

HUB = '[source.fleet]\ndriver = "mqtt"\nurl = "mqtt://127.0.0.1:1"\n'
BACK = '[sink.back]\ntype = "mqtt"\nurl = "mqtt://127.0.0.1:1"\n'


@pytest.mark.parametrize("keys", ['group = "hubs"\ntopic = "a/#"', 'topic = " $share/hubs/a/#"'])
def test_a_group_is_named_either_way(keys):
    assert parse_graph(HUB + keys).sources[0].driver.topic_filter == "$share/hubs/a/#"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('topic = "a/#/b"', "comes last"),
        ('topic = "a+"', "whole levels"),
        ('topic = "$share/hubs"', "a filter has"),
        ('group = "a/b"', "no /"),
        ('group = "a"\ntopic = "$share/b/#"', "another group"),
        ('every = "1s"', "as they come"),
        ('group = "hubs"\n' + BACK, "feed each other"),
        ('client_id = "x"\n' + HUB.replace("fleet", "more") + 'client_id = "x"', "session of its own"),
    ],
)
def test_check_names_the_cause(keys, cause):
    with pytest.raises(InvalidGraph, match=cause):
        parse_graph(HUB + keys)


def test_a_lone_hub_is_warned_only_of_a_sink_that_it_would_hear():
    assert "subscribes to what this sink publishes" in parse_graph(HUB + BACK).warnings[0]
    assert parse_graph(HUB + 'topic = "field/#"\n' + BACK).warnings == []
    assert parse_graph(HUB + BACK.replace(":1", ":2")).warnings == []


@pytest.mark.cold_start
def test_a_fast_simulation_gives_several_gateways_the_same_each_time(tmp_path):
    (tmp_path / "hub.toml").write_text(HUB)
    first, second = (tickgate("run", tmp_path / "hub.toml", "--simulate", "--fast", "--duration", "59s") for _ in "ab")
    records = json_lines(first.stdout)
    assert first.stdout == second.stdout
    assert [record["gateway"] for record in records] == ["barn", "cellar", "greenhouse"] * 6
    assert all(record["simulated"] for record in records)


@pytest.mark.parametrize(
    ("topic_filter", "template", "hears"),
    [
        ("tickgate/+/air", "tickgate/{gateway}/{source}/{stream}", True),
        ("tickgate/+/+/minute", "tickgate/{gateway}/{source}/{stream}", True),
        ("farm/air", "farm/{stream}/{source}", True),
        ("farm/air", " farm/{ Source } ", True),
        ("farm/+/+", "farm/{source}", False),
    ],
)
def test_a_hub_would_hear_a_sinks_topic_with_or_without_its_stream(topic_filter, template, hears):
    assert bool(parse_graph(f'{HUB}topic = "{topic_filter}"\n{BACK}topic = "{template}"').warnings) == hears
