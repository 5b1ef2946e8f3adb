"""The manual's recipes, as they are printed, with only the address changed."""

import json
import re
import shutil

import pytest
import trustme

from support.manual import PAGES, blocks
from support.mosquitto import Mosquitto, Subscriber, connected
from support.records import record
from support.servers import fetch, free_port, running, wait_until
from support.shared import ROOT
from support.templates import query_of, run_for
from support.web import WebServer
from tickgate.config.graph import parse_graph
from tickgate.kit.uplinks import Accepted

NTFY, TELEGRAM, UNDERGROUND, AWS = blocks(PAGES["recipes.md"], "toml")


@pytest.fixture
def sending_to(tmp_path):
    def graph(recipe, url):
        (tmp_path / "url").write_text(f"{url}\n")
        return re.sub(r'url_file = "[\w-]+"', f'url_file = "{tmp_path}/url"', recipe)

    return graph


@pytest.mark.skipif(not shutil.which("ntfy"), reason="ntfy is not installed; tools/install-test-programs tells how")
def test_ntfy(tmp_path, sending_to):
    url = f"http://{(address := f'127.0.0.1:{free_port()}')}"
    (tmp_path / "server.yml").write_text(f"listen-http: {address}\n")
    with running(["ntfy", "serve", "--config", tmp_path / "server.yml"], tmp_path / "log", f"{url}/v1/health"):
        assert run_for(sending_to(f'gateway = {{ name = "shed", timezone = "UTC" }}\n{NTFY}', f"{url}/shed"), 5) == []
        message = json.loads(wait_until(lambda: fetch(f"{url}/shed/json?poll=1")[1]))
    assert [message[key] for key in ("message", "title", "priority")] == ["Frost in air: 1.5 °C", "shed at 00:00", 4]


def test_telegram(sending_to):
    def answer(request):
        if request.path != "/bot123456:RightTokenRightToken/sendMessage":
            return 401, json.dumps({"ok": False, "description": f"Unauthorized: {request.path}"}).encode(), {}
        return 200, b'{"ok":true}', {}

    with WebServer(answer) as server:
        (problem,) = run_for(sending_to(TELEGRAM, f"{server.url}/bot123456:WrongTokenWrongToken/sendMessage"), 5)
        assert run_for(sending_to(TELEGRAM, f"{server.url}/bot123456:RightTokenRightToken/sendMessage"), 5) == []
    assert "Unauthorized: ***" in problem
    assert server.requests[-1].headers["Content-Type"] == "application/json"
    body = json.loads(server.requests[-1].body)
    assert body["chat_id"] == 123456789
    assert re.fullmatch(r"Frost in air at \d\d:\d\d: 1.5 °C", body["text"])


def underground(request):
    query = query_of(request)
    is_valid = (query["ID"], query["PASSWORD"], query["action"]) == ("KXX1", "right-key", "updateraw")
    return 200, b"success\n" if is_valid else f"INVALIDPASSWORDID|{query['PASSWORD']}".encode(), {}


def test_weather_underground(sending_to):
    with WebServer(underground) as server:
        (problem,) = run_for(sending_to(UNDERGROUND, f"{server.url}/update.php?ID=KXX1&PASSWORD=wrong-key"), 65)
        server.requests.clear()
        assert run_for(sending_to(UNDERGROUND, f"{server.url}/update.php?ID=KXX1&PASSWORD=right-key"), 125) == []
    assert "INVALIDPASSWORDID|***" in problem
    first, second, _ = map(query_of, server.requests)
    assert (first["tempf"], first["humidity"]) == ("68.0", "50")
    assert re.fullmatch(r"2026-01-01 00:0(1:5|2:0)\d", second["dateutc"])
    assert float(first["windgustmph"]) >= float(first["windspeedmph"]) > 0


def test_the_weather_station_uploads_each_minute_once(sending_to):
    station = (ROOT / "graphs/weather.toml").read_text()
    station = re.sub(r"(?s)\[page\].*?\n\n|\[sink\.history\].*?(?=\[sink\.upload\])", "", station)
    with WebServer(underground) as server:
        assert run_for(sending_to(station, f"{server.url}/?ID=KXX1&PASSWORD=right-key"), 125) == []
    queries = [*map(query_of, server.requests)]
    assert [each["dateutc"][11:] for each in queries] == ["00:01:00", "00:02:00", "00:03:00"]
    assert {len(each) for each in queries} == {12}


def test_aws_iot(tmp_path):
    """A broker that, as AWS does, knows a client by its certificate, and allows it only its own topics."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "broker.pem")
    thing = authority.issue_cert("shed.example", common_name="shed")
    thing.cert_chain_pems[0].write_to_path(tmp_path / "shed.cert.pem")
    thing.private_key_pem.write_to_path(tmp_path / "shed.private.key")
    (tmp_path / "acl").write_text("topic read #\nuser shed\ntopic write dt/shed/#\n")
    port, pem = free_port(), tmp_path / "broker.pem"
    config = f"retain_available false\nacl_file {tmp_path}/acl\nlistener {port} 127.0.0.1\ncafile {tmp_path}/ca.pem\n"
    config += f"certfile {pem}\nkeyfile {pem}\nrequire_certificate true\nuse_identity_as_username true\n"
    keys = f'url = "mqtts://127.0.0.1:{port}"\nca_file = "ca.pem"\nalpn = "x-amzn-mqtt-ca"'
    recipe = re.sub(r'url = ".*"', keys, AWS)
    uplink, reading = parse_graph(recipe, tmp_path / "graph.toml").sinks[0].uplink, record(1.5, temperature=20.0)
    with Mosquitto(tmp_path / "broker", config) as broker, Subscriber(broker, "dt/#") as subscriber:
        with connected("", uplink_type=lambda _: uplink) as link:
            assert link.send([reading]) == Accepted()
        ((topic, payload),) = wait_until(lambda: subscriber.messages)
    assert topic == "dt/shed/air"
    assert json.loads(payload) == {"id": reading.id, "timestamp": 1500, "device": "air", "values": {"temperature": 20}}
