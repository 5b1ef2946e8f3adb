"""HTTP through a proxy: a real Tinyproxy, and a script for what that never does."""

import json
import socket
import ssl
from base64 import b64encode

import pytest
import trustme

from support.mosquitto import Link, connected, refusal, scripted_broker
from support.records import record
from support.servers import free_port
from support.tinyproxy import tinyproxy
from support.web import WebServer
from tickgate.config.graph import parse_graph
from tickgate.config.sections.observability import ObservabilityOptions
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit.uplinks import Accepted, TryAgain
from tickgate.net.proxy import Proxy, ProxyError
from tickgate.net.url import ServerAddress
from tickgate.service.telemetry.collector import Collector
from tickgate.uplinks.http.uplink import Http
from tickgate.uplinks.influxdb.uplink import InfluxDb
from tickgate.uplinks.otlp.uplink import Otlp

RECORDS = [record(1, temperature=21.5)]
GRAPH = '[source.air]\ndriver = "sht3x"\n[sink.api]\ntype = "http"\nurl = "{}"\n'


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with tinyproxy(tmp_path_factory.mktemp("proxy"), "BasicAuth shed s3cret") as place:
        yield place


@pytest.fixture
def login(proxy, tmp_path):
    (tmp_path / "password").write_text("s3cret\n")
    return {"proxy": f"http://shed@{proxy}", "proxy_password_file": tmp_path / "password"}


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """The server's context, and the file of its CA."""
    ca, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.issue_cert("127.0.0.1").configure_cert(context)
    ca.cert_pem.write_to_path(file := tmp_path_factory.mktemp("tls") / "ca.pem")
    return context, file


def failure(url, **options):
    with Link(url, uplink_type=Http, **options) as link:
        outcome = link.run(link.uplink.probe(link.context))
    assert isinstance(outcome, TryAgain)
    return outcome.reason


@pytest.mark.parametrize(("kind", "keys"), [(Http, {}), (InfluxDb, {"database": "shed"}), (Otlp, {})])
def test_a_plain_request_is_forwarded(login, kind, keys):
    with WebServer() as server, connected(f"{server.url}/in?a=1", uplink_type=kind, **login, **keys) as link:
        assert [link.send(RECORDS), link.send(RECORDS)] == [Accepted()] * 2
    assert len(server.requests) == 2
    for request in server.requests:
        assert request.path.startswith("/in")
        assert request.path.endswith("a=1")
        assert "tinyproxy" in request.headers["Via"]
        assert (request.headers["Host"], request.headers["Cache-Control"]) == (server.url[7:], "no-cache")


def test_tls_goes_through_one_tunnel_and_the_server_never_gets_the_proxys_password(login, tls):
    with WebServer(tls=tls[0]) as server:
        with connected(server.url, uplink_type=Http, ca_file=tls[1], **login) as link:
            assert [link.send(RECORDS), link.send(RECORDS)] == [Accepted()] * 2
        assert "does not verify" in failure(server.url, **login)
        assert "another name" in failure(server.url.replace("127.0.0.1", "localhost"), ca_file=tls[1], **login)
    first, second = server.requests
    assert (first.path, first.client_port) == ("/", second.client_port)
    assert "Proxy-Authorization" not in first.headers


def test_telemetry_goes_through_it(login):
    with WebServer(lambda _: 200) as server:
        collector = Collector(ObservabilityOptions(otlp_endpoint=server.url, **login))
        collector.send_spans([])
        collector.close()
    assert "tinyproxy" in server.requests[0].headers["Via"]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_each_refusal_keeps_the_records_and_names_the_proxy(scheme, proxy, login, tmp_path):
    url = f"{scheme}://127.0.0.1:{free_port()}"
    assert f"proxy {proxy} answered 407. It wants a login" in failure(url, proxy=proxy)
    assert "It cannot reach the server" in failure(url, **login)
    login["proxy_password_file"].write_text("wr0ng")
    assert "Check its user and password" in failure(url, **login)
    login["proxy_password_file"].unlink()
    assert "proxy_password_file" in failure(url, **login)
    with tinyproxy(tmp_path, "Deny 127.0.0.1") as strict:
        reason = failure(url, proxy=strict)
    assert f"proxy {strict} answered 403" in reason
    assert "allow this machine" in reason
    assert f"proxy {strict} refused the connection" in refusal(url, uplink_type=Http, proxy=strict)


def test_a_proxy_that_echoes_its_login_is_masked():
    def echo(request):
        return 502, f"p@ss:word {request.headers['Proxy-Authorization']}".encode(), {}

    with WebServer(echo) as fake:
        reason = failure(fake.url, proxy=fake.url.replace("//", "//shed:p%40ss:word@"))
    assert fake.requests[0].headers["Proxy-Authorization"] == f"Basic {b64encode(b'shed:p@ss:word').decode()}"
    assert reason.endswith("It said: *** Basic ***")


def test_the_environment_is_never_obeyed(monkeypatch, proxy, login):
    for name in ("HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://{proxy}")
    with WebServer() as server:
        for keys in ({}, {"proxy": ""}, login):
            with connected(server.url, uplink_type=Http, **keys) as link:
                assert link.send(RECORDS) == Accepted()
            monkeypatch.setenv("NO_PROXY", "*")
    assert ["Via" in request.headers for request in server.requests] == [False, False, True]
    assert "HTTP_PROXY is ignored" in failure(server.url)


def tunnel_through(reply, timeout_s=60):
    asked = []

    def script(peer, _):
        asked.append(peer.recv(1000))
        peer.sendall(reply)
        if reply:
            peer.recv(1)

    with scripted_broker(script) as url:
        server = ServerAddress("::1", 8883, False, None, None, "", "")
        return Proxy(url.replace("mqtt", "http"), None, None).tunnel(server, None, timeout_s), asked[0]


def test_a_tunnel_leaves_the_servers_first_bytes_unread():
    sock, asked = tunnel_through(b"HTTP/1.1 100 Wait\r\n\r\nHTTP/1.0 200 OK\r\nA: b\r\n\r\nhello")
    with sock:
        sock.setblocking(True)
        assert sock.recv(5, socket.MSG_WAITALL) == b"hello"
    assert asked.startswith(b"CONNECT [::1]:8883 HTTP/1.1\r\nHost: [::1]:8883\r\n")


@pytest.mark.parametrize(
    ("reply", "timeout_s", "cause"),
    [
        (b"", 60, "hung up"),
        (b"SSH-2.0-OpenSSH\r\n", 60, "does not answer as an HTTP proxy"),
        (b"HTTP/1.1 200 OK\r\n" + b"x" * 20_000, 60, "does not answer as an HTTP proxy"),
        (b"HTTP/1.1 200 OK\r\n", 0.1, "no connection in time"),
        (b"HTTP/1.1 405 No\r\n\r\n", 60, "allows CONNECT"),
    ],
    ids=["closed", "ssh", "endless", "stalled", "web server"],
)
def test_what_is_no_proxy_says_so(reply, timeout_s, cause):
    with pytest.raises(ProxyError, match=cause):
        tunnel_through(reply, timeout_s)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('proxy = "socks5://shed:s3cret@127.0.0.1:1080"', "SOCKS"),
        ('proxy = "http://127.0.0.1/proxy.pac"', "PAC"),
        ('proxy = "127.0.0.1:3128"\nproxy_password_env = "P"', "needs a user"),
        ('proxy = "shed:s3cret@127.0.0.1:3128"\nproxy_password_env = "P"', "take it out of proxy"),
    ],
)
def test_check_explains_a_bad_proxy(keys, cause):
    with pytest.raises(InvalidGraph, match=cause) as caught:
        parse_graph(GRAPH.format("http://127.0.0.1") + keys)
    assert "s3cret" not in str(caught.value)


def test_the_commands_know_it_and_show_no_password(cli, graph_file):
    file = graph_file(GRAPH.format("http://127.0.0.1") + 'proxy = "http://shed:s3cret@127.0.0.1:3128"\n')
    assert "use proxy_password_file" in cli("check", file).output
    assert "http://shed:***@127.0.0.1:3128" in cli("show", "--graph", file).output
    with Link("http://127.0.0.1", uplink_type=Http, proxy="shed:s3cret@127.0.0.1:3128") as link:
        (shown,) = link.uplink.wire(RECORDS, link.context)
    assert shown["proxy"] == "127.0.0.1:3128"
    assert "s3cret" not in json.dumps(shown, default=str) + repr(link.uplink)
