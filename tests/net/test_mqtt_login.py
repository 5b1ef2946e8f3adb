"""Reaching a broker: names, passwords and TLS."""

import contextlib
import os
import socket
import ssl
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import trustme

from support.mosquitto import Link, Mosquitto, connected, refusal, scripted_broker
from support.servers import free_port, require_program
from tickgate.kit.options import OptionError
from tickgate.kit.uplinks import Accepted
from tickgate.readings import Record

both_protocols = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def record(number, size=1):
    return Record("shed", "air", str(number), number * 1000, {"note": "x" * size})


@both_protocols
def test_the_password_is_read_at_each_connect(tmp_path, protocol, monkeypatch):
    subprocess.run(
        [require_program("mosquitto_passwd", "mosquitto"), "-c", "-b", tmp_path / "users", "pi", "hun@ter2"], check=True
    )
    secret = tmp_path / "secret"
    with Mosquitto(tmp_path, f"password_file {tmp_path}/users\nallow_anonymous false") as broker:
        with Link(broker.url, protocol=protocol, username="pi", password_file=secret) as link:
            assert "LoadCredential=secret" in link.connect().reason
            secret.write_text("hun@ter3\n")
            reason = link.connect().reason
            assert "refused the login (Not authorized). Check username" in reason
            assert "ter3" not in reason
            secret.write_text("hun@ter2\n")
            assert link.connect() == Accepted()
        by_variable = {"protocol": protocol, "username": "pi", "password_env": "TICKGATE_TEST_PASSWORD"}
        assert "TICKGATE_TEST_PASSWORD is not set" in refusal(broker.url, **by_variable)
        monkeypatch.setitem(os.environ, "TICKGATE_TEST_PASSWORD", "hun@ter2")
        with connected(broker.url, **by_variable), connected(broker.url.replace("//", "//pi:hun%40ter2@")) as link:
            assert link.send([record(0)]) == Accepted()


@pytest.mark.parametrize(
    "answer",
    [b"\x20\x02\x00\x01", b"", b"HTTP/1.1 400 Bad Request\r\n\r\n" * 9],
    ids=["refuses", "hangs up", "talks nonsense"],
)
def test_a_server_without_mqtt_5_names_the_option(answer):
    with scripted_broker(lambda peer, read: read() and peer.sendall(answer)) as url:
        assert 'protocol = "3.1.1"' in refusal(url)


def test_an_unknown_host_is_named(monkeypatch):
    def find_nothing(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", find_nothing)
    assert refusal("mqtt://pi:hunter2@b.invalid").startswith("broker b.invalid:1883: the host name cannot be found")


def test_each_of_a_hosts_addresses_is_tried(broker, monkeypatch):
    found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)) for port in (free_port(), broker.port)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with connected("mqtt://b.invalid") as link:
        assert link.send([record(0)]) == Accepted()


@contextlib.contextmanager
def tls_broker(folder, extra_config="", name="127.0.0.1", **validity):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert(name, **validity).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    client = authority.issue_cert("shed")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    client.private_key_pem.write_to_path(folder / "client.key")
    config = f"cafile {folder}/ca.pem\ncertfile {folder}/server.pem\nkeyfile {folder}/server.pem\n{extra_config}"
    with Mosquitto(folder, config) as broker:
        yield broker.url.replace("mqtt", "mqtts")


@both_protocols
def test_tls_with_a_client_certificate(tmp_path, protocol, monkeypatch):
    monkeypatch.delattr(ssl.SSLContext, "load_default_certs")  # With a ca_file, the system's store is not loaded.
    options = {"protocol": protocol, "ca_file": tmp_path / "ca.pem"}
    with tls_broker(tmp_path, "require_certificate true") as url:
        assert "cert_file and key_file" in refusal(url, **options)
        options["cert_file"] = tmp_path / "client.pem"
        assert "its own key" in refusal(url, **options, key_file=tmp_path / "server.pem")
        with connected(url, **options, key_file=tmp_path / "client.key") as link:
            assert link.send([record(n, size=n * 100) for n in range(300)]) == Accepted()


@pytest.mark.parametrize(
    ("certificate", "cause"),
    [
        ({"not_before": datetime.now(UTC) + timedelta(days=7)}, "clock is probably behind"),
        ({"not_after": datetime.now(UTC) - timedelta(days=7)}, "has expired"),
        ({"name": "other.invalid"}, "for another name"),
    ],
)
def test_a_certificate_that_does_not_verify_names_the_cause(tmp_path, certificate, cause):
    with tls_broker(tmp_path, **certificate) as url:
        assert cause in refusal(url, ca_file=tmp_path / "ca.pem")


def test_a_wrong_ca_or_scheme_names_the_fix(tmp_path, broker):
    (folder := tmp_path / "tls").mkdir()
    with tls_broker(folder) as url:
        assert "Set ca_file" in refusal(url)
        assert "holds no certificate" in refusal(url, ca_file=folder / "client.key")
        assert "use mqtts://" in refusal(url.replace("mqtts", "mqtt"))
    assert "Use mqtt://" in refusal(broker.url.replace("mqtt", "mqtts"))


@pytest.mark.parametrize(("alpn", "chosen"), [(" x-amzn-mqtt-ca ", "x-amzn-mqtt-ca"), (None, None)])
def test_alpn_is_named_in_the_tls_handshake(tmp_path, alpn, chosen):
    authority, context, heard = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").configure_cert(context)
    context.set_alpn_protocols(["h2", "x-amzn-mqtt-ca"])

    def hang_up(peer, _):
        with context.wrap_socket(peer, server_side=True) as secured:
            heard.append(secured.selected_alpn_protocol())
            secured.recv(1000)

    with scripted_broker(hang_up) as url:
        reason = refusal(url.replace("mqtt", "mqtts"), ca_file=tmp_path / "ca.pem", alpn=alpn)
    assert heard == [chosen] * 2
    assert ("Check alpn" in reason) == bool(alpn)


@pytest.mark.parametrize(("url", "alpn"), [("mqtt://b", "mqtt"), ("mqtts://b", ""), ("mqtts://b", "é")])
def test_alpn_needs_tls_and_a_name(url, alpn):
    with pytest.raises(OptionError) as caught:
        Link(url, alpn=alpn)
    assert caught.value.key == "alpn"
