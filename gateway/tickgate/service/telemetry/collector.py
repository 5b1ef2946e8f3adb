"""Posting to an OTLP/HTTP collector. The SDK's own exporter takes a redirect for success, hides why it failed, and
sleeps between retries. Every call here blocks: make it on a worker."""

import gzip
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics.export import MetricsData
from opentelemetry.sdk.trace import ReadableSpan

from tickgate.config.sections.observability import ObservabilityOptions
from tickgate.kit.uplinks import Accepted
from tickgate.net.http.client import Client, WebError
from tickgate.net.http.options import WebOptions
from tickgate.net.http.replies import judge
from tickgate.uplinks.otlp.uplink import read_partial_success

_SHARED_OPTIONS = ("token_file", "token_env", "headers", "headers_file", "headers_env", "ca_file")
_PROXY_OPTIONS = ("proxy", "proxy_password_file", "proxy_password_env")
_HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
_NOT_FOUND = "Check the path in otlp_endpoint, and that the collector takes this signal."


class ExportFailed(Exception):
    """The message gives the cause and the fix, and no secret."""


class Collector:
    def __init__(self, options: ObservabilityOptions) -> None:
        web = WebOptions(options.base_url, **{key: getattr(options, key) for key in _SHARED_OPTIONS + _PROXY_OPTIONS})
        self._address, self._client = web.address, Client(web)

    def send_metrics(self, metrics: MetricsData) -> None:
        self._post("metrics", encode_metrics(metrics).SerializeToString())

    def send_spans(self, spans: Sequence[ReadableSpan]) -> None:
        self._post("traces", encode_spans(spans).SerializeToString())

    def close(self) -> None:
        self._client.close()

    def _post(self, signal: str, body: bytes) -> None:
        try:
            reply = self._client.post(f"{self._address.path}/v1/{signal}", gzip.compress(body), _HEADERS)
        except WebError as error:
            raise ExportFailed(str(error)) from None
        outcome = judge(reply, str(self._address), "", _NOT_FOUND)
        if not isinstance(outcome, Accepted):
            raise ExportFailed(outcome.reason)
        if read_partial_success(reply.body)[0]:
            raise ExportFailed(f"the collector refused some of the {signal}. See its log.")
