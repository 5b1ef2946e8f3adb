"""MQTT in a WebSocket: against Mosquitto's listener, and against frames written by hand from RFC 6455."""

import base64
import hashlib
import re
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import trustme

from support.mosquitto import Link, Mosquitto, Subscriber, connected, refusal, scripted_broker
from support.servers import free_port, wait_until
from support.tinyproxy import tinyproxy
from tickgate.kit.options import OptionError
from tickgate.kit.uplinks import Accepted
from tickgate.net.mqtt.connection import Connection
from tickgate.net.mqtt.messages import Publish
from tickgate.net.mqtt.subscription import Subscription
from tickgate.readings import Record

CONNACK = b"\x20\x02\x00\x00"


def record(number, size=1):
    return Record("shed", "air", str(number), number * 1000, {"note": "x" * size})


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    folder, plain, secure = tmp_path_factory.mktemp("web"), free_port(), free_port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    listener = "listener {} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n".format
    tls = f"certfile {folder}/server.pem\nkeyfile {folder}/server.pem"
    with Mosquitto(folder, listener(plain) + listener(secure) + tls) as broker:
        wait_until(lambda: " running" in broker.log.read_text())
        ws, wss = f"ws://127.0.0.1:{plain}/mqtt", f"wss://127.0.0.1:{secure}/mqtt"
        yield SimpleNamespace(broker=broker, ws=ws, wss=wss, trust={"ca_file": folder / "ca.pem"})


@pytest.mark.parametrize(("scheme", "protocol"), [("ws", "3.1.1"), ("wss", "5")])
def test_records_and_the_status_reach_mosquitto(web, scheme, protocol):
    options = {"protocol": protocol, "status_topic": f"tickgate/{scheme}"} | (web.trust if scheme == "wss" else {})
    with Subscriber(web.broker) as subscriber:
        with connected(getattr(web, scheme), **options) as link:
            assert link.send([record(n, size=n * 10) for n in range(200)]) == Accepted()
        wait_until(lambda: (f"tickgate/{scheme}", b"offline") in subscriber.messages)
    assert [each["id"] for each in subscriber.records()] == [*map(str, range(200))]


def test_large_messages_go_and_come_whole(web):
    """Mosquitto 2.0.11 sends only 4 KiB in a tenth of a second, so the one that comes is smaller."""
    up, down, heard = bytes(range(256)) * 2000, bytes(range(256)) * 80, []
    with Link(web.wss, **web.trust) as link, Subscriber(web.broker, "up") as subscriber:

        async def send():
            connection = Connection(link.uplink, (), None, print, subscription=Subscription(["down"], heard.append))
            await connection.open(link.context.run_blocking)
            await connection.publish([Publish("up", up), Publish("down", down)])
            return connection

        connection = link.run(send())
        link.idle_until(lambda: heard and subscriber.messages)
        link.run(connection.close())
    assert (subscriber.messages, [each.payload for each in heard]) == ([("up", up)], [down])


def test_a_proxy_that_allows_one_port_carries_the_websocket(web, tmp_path):
    secret, allowed = tmp_path / "secret", f"ConnectPort {urlsplit(web.wss).port}"
    with tinyproxy(tmp_path, allowed, "BasicAuth shed hunter2") as proxy:
        options = {"proxy": f"shed@{proxy}", "proxy_password_file": secret}
        assert "proxy_password_file" in refusal(web.ws, **options)
        secret.write_text("hunter2\n")
        assert f"proxy {proxy} answered 403" in refusal(web.broker.url, **options)
        with connected(web.wss, **options, **web.trust) as link:
            assert link.send([record(0)]) == Accepted()
    assert f"CONNECT {urlsplit(web.wss).netloc}" in (tmp_path / "proxy.log").read_text()


def test_a_wrong_scheme_names_the_right_one(web):
    assert "use mqtt://" in refusal(web.broker.url.replace("mqtt", "ws"))
    assert "use wss://" in refusal(web.wss.replace("wss", "ws"))
    assert "or ws://" in refusal(web.ws.replace("ws", "wss"), **web.trust)
    assert "use ws://" in refusal(web.ws.replace("ws", "mqtt").removesuffix("/mqtt"))


def read_request(peer):
    request = b""
    while not request.endswith(b"\r\n\r\n"):
        request += bytes([peer.recv(1)[0]])
    return request


def agree(peer):
    request = read_request(peer)
    key = re.search(rb"(?i)sec-websocket-key: (\S+)", request)[1]
    proof = base64.b64encode(hashlib.sha1(key + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
    head = b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\nSec-WebSocket-Protocol: mqtt\r\n"
    peer.sendall(head + b"Sec-WebSocket-Accept: " + proof + b"\r\n\r\n")
    return request


def read_frame(peer):
    """A short one: its first byte, and its payload."""
    head = peer.recv(6, socket.MSG_WAITALL)
    masked = peer.recv(head[1] - 0x80, socket.MSG_WAITALL)
    return head[0], bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))


@pytest.mark.parametrize(("path", "target"), [("", b"/mqtt"), ("/", b"/"), ("/a/b?token=x%2F", b"/a/b?token=x%2F")])
def test_fragments_are_joined_and_a_ping_between_them_is_answered(path, target):
    seen = []

    def script(peer, _):
        seen.append(agree(peer).split()[1])
        read_frame(peer)
        peer.sendall(b"\x02\x01" + CONNACK[:1] + b"\x89\x02hi")
        seen.append(read_frame(peer))
        peer.sendall(b"\x8a\x00" + b"\x00\x01" + CONNACK[1:2] + b"\x80\x02" + CONNACK[2:])
        seen.extend([read_frame(peer), read_frame(peer)])

    with scripted_broker(script) as url:
        with connected(url.replace("mqtt", "ws") + path, protocol="3.1.1", status_topic=False):
            pass
        wait_until(lambda: len(seen) == 4)
    assert seen == [target, (0x8A, b"hi"), (0x82, b"\xe0\x00"), (0x88, b"\x03\xe8")]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n", "(HTTP 404). Check the path in url"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n<html>", "(HTTP 200). Check the path in url"),
        (b"HTTP/1.1 301 Moved\r\nLocation: /b\r\n\r\n", "use wss://"),
        (b"HTTP/1.1 403 Forbidden\r\n\r\n", "any token"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n", "that the broker is running"),
        (b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n", "not answer as a WebSocket"),
        (b"\x00\xff\r\n\r\n", "not answer as a WebSocket"),
    ],
)
def test_a_refused_handshake_names_the_fix_and_not_the_path(answer, words):
    with scripted_broker(lambda peer, _: read_request(peer) and peer.sendall(answer)) as url:
        reason = refusal(url.replace("mqtt", "ws") + "/hunter2")
    assert words in reason
    assert "hunter2" not in reason


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        (b"\x81\x02hi", "not MQTT in a WebSocket"),
        (b"\x83\x00", "not MQTT in a WebSocket"),
        (b"\x88\x02\x03\xf1", "Set max_packet"),
        (b"\x82\x04\x20\x02\x00\x05" + b"\x88\x00", "refused the login (Not authorized)"),
    ],
    ids=["text", "an unknown opcode", "too large", "a reason, then a close"],
)
def test_the_end_of_a_websocket_says_why(frames, words):
    with scripted_broker(lambda peer, _: agree(peer) and read_frame(peer) and peer.sendall(frames)) as url:
        assert words in refusal(url.replace("mqtt", "ws"), protocol="3.1.1")


def test_urls():
    plain, secure = (Link(url).uplink.address for url in ("WS://b", " wss://b/mqtt "))
    assert (plain.port, plain.uses_tls, secure.port, secure.uses_tls) == (80, False, 443, True)
    for url in ("ws://b/a b", "ws://b/é", "ws://b/a#b", "mqtt://b/mqtt"):
        with pytest.raises(OptionError, match="wss://host/mqtt"):
            Link(url)
