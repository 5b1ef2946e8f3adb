"""What to tell the user when a broker says no, or nothing. Each text follows the broker's address."""

from collections.abc import Iterable

from tickgate.net.mqtt.dial import NO_ANSWER
from tickgate.net.mqtt.messages import Publish
from tickgate.net.mqtt.options import BrokerOptions
from tickgate.net.url import ServerAddress

TOO_LARGE = "Packet too large"
CLOSED = "the connection is closed."
SILENT = "it has stopped answering. Check the broker and the network."
IGNORED = "no answer, though it answers a ping"
NO_RETAIN = "Retain not supported"
DENIALS = ("Not authorized", "Topic name invalid", "Payload format invalid")  # Each is about one topic or message.
FAILURES = ("Unspecified error", "Implementation specific error")  # The broker's own, or caused by a message.

_HTTPS_PORT = 443
_OVER_RATE = ("Quota exceeded", "Message rate too high", IGNORED)
_REFUSALS = {
    0x80: "Unspecified error",
    0x83: "Implementation specific error",
    0x87: "Not authorized",
    0x90: "Topic name invalid",
    0x95: TOO_LARGE,  # Not a PUBACK code in the standard, but Mosquitto's answer past its message_size_limit.
    0x96: "Message rate too high",
    0x97: "Quota exceeded",
    0x99: "Payload format invalid",
}
_READ_THE_LOG = "Its log should say more."
_CHECK_LOGIN = "Check username, and password_file or password_env."
_CHECK_SIZE = "Set max_packet to the broker's size limit."
_FIXES = {
    "Bad user name or password": _CHECK_LOGIN,
    "Not authorized": _CHECK_LOGIN,
    "Client identifier not valid": "Set client_id to one that it allows.",
    "Session taken over": "Give each client its own client_id.",
    NO_RETAIN: "Allow retained messages on the broker.",
    "Topic name invalid": "Set topic to one that it allows.",
    "Payload format invalid": "Check what it expects on that topic.",
    **dict.fromkeys(_OVER_RATE, "Check its limits for this client, and its log."),
    "QoS not supported": "Allow QoS 1 on the broker.",
    TOO_LARGE: _CHECK_SIZE,
}


def is_over_rate(messages: Iterable[Publish], failure: str | None) -> bool:
    return any(message.refusal in _OVER_RATE for message in messages) or failure in [*map(dismissed, _OVER_RATE)]


def login_refused(code: str, options: BrokerOptions) -> str:
    if code == NO_RETAIN:
        return f"it keeps no retained messages ({code}). {options.retain_advice()}"
    if code == "Unsupported protocol version":
        return f"it does not speak MQTT {options.protocol}. {_other_protocol(options)}"
    return f"it refused the login ({code}). {_FIXES.get(code, _READ_THE_LOG)}"


def hung_up_on_login(options: BrokerOptions, has_will: bool) -> str:
    if options.address.uses_tls:
        fix = "If it wants a client certificate, check cert_file and key_file."
        if options.alpn or options.address.port == _HTTPS_PORT:
            fix += " Check alpn too: a port that also serves HTTPS may want it."
    else:
        fix = "" if options.address.is_websocket else "If this port wants TLS, use mqtts://."
    if not options.address.is_websocket:
        fix += f" {_try_websocket(options.address)}"
    if options.protocol == "5":
        fix += ' If it speaks only MQTT 3.1.1, set protocol = "3.1.1".'
    elif has_will:  # That version has no code for it.
        fix += f" Or it may keep no retained messages. {options.retain_advice()}"
    return f"it hung up before the login. {fix.lstrip()}"


def silent_on_login(address: ServerAddress) -> str:
    fix = "If the port is for plain MQTT, use mqtt:// or mqtts://." if address.is_websocket else _try_websocket(address)
    return f"{NO_ANSWER} {fix}"


def garbled(options: BrokerOptions, logged_in: bool) -> str:
    if logged_in:
        return f"its answer is not valid MQTT. {_READ_THE_LOG}"
    fix = "Check the port in url. " + ("" if options.address.is_websocket else f"{_try_websocket(options.address)} ")
    return f"it does not answer in MQTT {options.protocol}. {fix}{_other_protocol(options)}"


def dropped(options: BrokerOptions, sending: bool) -> str:
    reason = "the connection was lost. Check the broker and the network."
    if sending and options.protocol != "5":
        reason += f" If this repeats, a message may be too large. {_CHECK_SIZE}"
    return reason


def dismissed(code: str) -> str:
    return f"it closed the connection ({code}). {_FIXES.get(code, _READ_THE_LOG)}"


def name_refusal(puback_code: int) -> str:
    return _REFUSALS.get(puback_code, f"reason code {puback_code:#x}")


def publish_refused(topic: str, code: str) -> str:
    fix = "Let this user write to that topic in its ACL." if code == "Not authorized" else _FIXES.get(code)
    return f"it refused a publish to {topic} ({code}). {fix or _READ_THE_LOG}"


def subscription_refused(topic_filter: str, code: str) -> str:
    fix = "Let this user read that topic in its ACL." if code == "Not authorized" else _READ_THE_LOG
    return f"it refused a subscription to {topic_filter} ({code}). {fix}"


def record_too_large(topic: str) -> str:
    return f"a record for {topic} is over its message size limit. Raise the limit, or send fewer fields."


def too_large(topic: str) -> str:
    return f"the message for {topic} is over its size limit. Raise the limit, or send fewer fields."


def _try_websocket(address: ServerAddress) -> str:
    return f"If the port is for WebSockets, use {'wss' if address.uses_tls else 'ws'}://."


def _other_protocol(options: BrokerOptions) -> str:
    return f'Try protocol = "{"3.1.1" if options.protocol == "5" else "5"}".'
