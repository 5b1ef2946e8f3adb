"""Posting to an OTLP/HTTP collector. The SDK's own exporter takes a redirect for success, hides why it failed, and
sleeps between retries. Every call here blocks: make it on a worker."""

import gzip
import http.client
import re
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from urllib.parse import unquote, urlsplit

from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.metrics.export import MetricsData
from opentelemetry.sdk.trace import ReadableSpan

from tickgate.config.observability import ObservabilityOptions, find_header_fault
from tickgate.kit.secrets import CredentialError, read_secret
from tickgate.uplinks.tls import client_context, explain_certificate_error

_SOCKET_TIMEOUT_S = 10.0
_MAX_REPLY_BYTES = 65536
_ADVICE = {
    401: "Check the token or headers.",
    403: "Check the token or headers.",
    404: "Check the path in otlp_endpoint, and that the collector takes this signal.",
}


class ExportFailed(Exception):
    """The message gives the cause and the fix, and no secret."""


class Collector:
    def __init__(self, options: ObservabilityOptions) -> None:
        self._options = options
        self._url = urlsplit(options.base_url)
        self._tls: ssl.SSLContext | None = None

    def send_metrics(self, metrics: MetricsData) -> None:
        reply = self._post("metrics", encode_metrics(metrics).SerializeToString())
        with suppress(DecodeError):
            if ExportMetricsServiceResponse.FromString(reply).partial_success.rejected_data_points:
                raise ExportFailed("the collector refused some of the points. See its log.")

    def send_spans(self, spans: Sequence[ReadableSpan]) -> None:
        reply = self._post("traces", encode_spans(spans).SerializeToString())
        with suppress(DecodeError):
            if ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans:
                raise ExportFailed("the collector refused some of the spans. See its log.")

    def _post(self, signal: str, body: bytes) -> bytes:
        host = self._url.netloc
        try:
            with closing(self._connection()) as connection:
                connection.request("POST", f"{self._url.path}/v1/{signal}", gzip.compress(body), self._headers())
                response = connection.getresponse()
                reply = response.read(_MAX_REPLY_BYTES)
        except CredentialError as error:
            raise ExportFailed(str(error)) from None
        except ssl.SSLCertVerificationError as error:
            self._tls = None  # The next try reads ca_file again.
            raise ExportFailed(f"{host}: {explain_certificate_error(error)}") from None
        except OSError as error:
            raise ExportFailed(f"{host}: {error.strerror or 'no reply'}. Check that the collector runs.") from None
        except http.client.HTTPException:
            raise ExportFailed(f"{host} does not answer in HTTP. OTLP/HTTP is usually on port 4318.") from None
        if response.status // 100 != 2:
            moved = response.status // 100 == 3
            advice = "Put the new address in otlp_endpoint." if moved else _ADVICE.get(response.status, "See its log.")
            raise ExportFailed(f"{host} answered {response.status}. {advice}")
        return reply

    def _connection(self) -> http.client.HTTPConnection:
        if self._url.scheme == "http":
            return http.client.HTTPConnection(self._url.netloc, timeout=_SOCKET_TIMEOUT_S)
        self._tls = self._tls or client_context(self._options.ca_file, None, None)
        return http.client.HTTPSConnection(self._url.netloc, timeout=_SOCKET_TIMEOUT_S, context=self._tls)

    def _headers(self) -> dict[str, str]:
        options = self._options
        secret = _parse_headers(read_secret("headers", options.headers_file, options.headers_env) or "")
        if token := read_secret("token", options.token_file, options.token_env):
            secret["Authorization"] = "Bearer " + re.sub(r"(?i)^bearer\s+", "", token.strip())
        if fault := find_header_fault(secret):
            raise CredentialError(f"the secret token or headers cannot be sent: {fault}.")
        headers = {name.title(): value for name, value in (options.headers | secret).items()}
        return headers | {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}


def _parse_headers(text: str) -> dict[str, str]:
    """Lines of `Name: value`, or `name=value,name=value` as in OTEL_EXPORTER_OTLP_HEADERS."""
    headers = {}
    for line in text.splitlines():
        if plain := re.fullmatch(r"([^=:]+):(.*)", line):
            headers[plain[1].strip()] = plain[2].strip()
        else:
            pairs = (pair.partition("=") for pair in line.split(",") if pair.strip())
            headers |= {name.strip(): unquote(value).strip() for name, _, value in pairs}
    return headers
