"""MQTT inside a WebSocket. wsproto does the handshake and the frames, and paho sees the same bytes as over TCP."""

import socket
from collections.abc import Callable

from wsproto import ConnectionType, WSConnection
from wsproto.connection import ConnectionState
from wsproto.events import AcceptConnection, BytesMessage, CloseConnection, Ping, Pong, RejectConnection, Request
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import RemoteProtocolError

from tickgate.net.mqtt.socket_buffer import SocketBuffer
from tickgate.net.url import ServerAddress

_USUAL_PATH = "/mqtt"
_MAX_FRAME_BYTES = 32_768  # Some brokers and proxies refuse a frame of over 64 KiB.
_GARBLED = "its answer is not MQTT in a WebSocket. Check the path in url, and its log."


class WebSocketBuffer(SocketBuffer):
    """What paho writes waits here until the server has agreed to the WebSocket."""

    def __init__(
        self, sock: socket.socket, on_input: Callable[[], None], on_broken: Callable[[], None], address: ServerAddress
    ) -> None:
        super().__init__(sock, on_input, on_broken)
        self._uses_tls = address.uses_tls
        self._unframed = bytearray()
        self._websocket = WSConnection(ConnectionType.CLIENT)
        self.fault = _no_websocket(address.uses_tls)  # Until it agrees.
        self._outgoing += self._websocket.send(Request(_host(address), _target(address), subprotocols=["mqtt"]))

    def send(self, data: bytes) -> int:
        self._unframed += data
        return len(data)

    def flush(self) -> None:
        while self._unframed and self._is_open:
            self._outgoing += self._websocket.send(BytesMessage(self._unframed[:_MAX_FRAME_BYTES]))
            del self._unframed[:_MAX_FRAME_BYTES]
        super().flush()

    def hang_up(self) -> None:
        if self._is_open:
            self._outgoing += self._websocket.send(CloseConnection(CloseReason.NORMAL_CLOSURE))
        self._unframed.clear()
        super().flush()
        super().hang_up()

    @property
    def _is_open(self) -> bool:
        return self._websocket.state is ConnectionState.OPEN

    def _take(self, data: bytes) -> None:
        try:
            goes_on = self._unwrap(data)
        except (RemoteProtocolError, UnicodeError):  # Only of the handshake: a bad frame comes as a close.
            goes_on = False
        self._on_input()  # What came before the end counts. This also sends the pongs.
        if not goes_on:
            self._on_broken()

    def _unwrap(self, data: bytes) -> bool:
        self._websocket.receive_data(data)
        for event in self._websocket.events():
            if isinstance(event, BytesMessage):
                self.incoming += event.data
            elif isinstance(event, Ping):
                if self._is_open and len(self._outgoing) < _MAX_FRAME_BYTES:  # It may ping, and never read.
                    self._outgoing += self._websocket.send(event.response())
            elif isinstance(event, AcceptConnection):
                self.fault = None
            elif isinstance(event, RejectConnection):
                self.fault = _rejected(event.status_code, self._uses_tls)
                return False
            elif isinstance(event, CloseConnection):
                self.fault = _closed(event.code)
                return False
            elif not isinstance(event, Pong):
                self.fault = _GARBLED
                return False
        return True


def _host(address: ServerAddress) -> str:
    return str(address).removesuffix(":443" if address.uses_tls else ":80")


def _target(address: ServerAddress) -> str:
    return (address.path or _USUAL_PATH) + (address.query and f"?{address.query}")


def _no_websocket(uses_tls: bool) -> str:
    if uses_tls:
        fix = "If this port is for plain MQTT, use mqtts://. If it wants a client certificate, check cert_file."
    else:
        fix = "If this port is for plain MQTT, use mqtt://. If it wants TLS, use wss://."
    return f"it does not answer as a WebSocket server. {fix}"


def _rejected(status: int, uses_tls: bool) -> str:
    """The path is not quoted, since it may hold a token."""
    if status in (401, 403, 407):
        fix = "Check the path and any token in url, and whether it wants a client certificate."
    elif status >= 500:
        fix = "If a web server stands before the broker, check that the broker is running."
    else:
        fix = f"Check the path in url; most brokers use {_USUAL_PATH}."
        if not uses_tls and (status == 400 or status // 100 == 3):
            fix += " If it wants TLS, use wss://."
    return f"it refused the WebSocket (HTTP {status}). {fix}"


def _closed(code: int) -> str | None:
    if code == CloseReason.MESSAGE_TOO_BIG:
        return "it closed the WebSocket over a message that is too large. Set max_packet to the broker's size limit."
    return _GARBLED if code == CloseReason.PROTOCOL_ERROR else None
