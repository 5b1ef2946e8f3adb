"""Serving the page, and the same facts for programs."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from tickgate.config.sections.page import PageOptions
from tickgate.kit.blocking import Hung
from tickgate.kit.secrets import CredentialError
from tickgate.net.http.server import CannotListen, QueryRoute, Response, Routes, Server
from tickgate.net.prometheus_text import CONTENT_TYPE, Family, Sample, expose, format_labels
from tickgate.observability.catalogue import Declared
from tickgate.observability.health import Health
from tickgate.observability.logging import get_logger
from tickgate.service.gateway import Gateway
from tickgate.service.memory_use import resident_bytes
from tickgate.service.page.sparklines import SAMPLE_EVERY_S, History
from tickgate.service.telemetry.health_metrics import health_metrics
from tickgate.service.telemetry.metrics import GATEWAY_METRICS

_STATIC = Path(__file__).with_name("static")
_TYPES = {".css": "text/css", ".js": "text/javascript"}
_FILES = {
    "/": (_STATIC / "index.html", "text/html"),
    **{
        f"/{file.relative_to(_STATIC)}": (file, _TYPES[file.suffix])
        for file in sorted(_STATIC.rglob("*"))
        if file.suffix in _TYPES
    },
}
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'"
_JSON = "application/json"
_RETRY_S = 5.0
_TOKEN_TIMEOUT_S = 5.0


class Site:
    def __init__(self, gateway: Gateway, status: Callable[[], dict[str, Any]]) -> None:
        self._gateway, self._status = gateway, status
        self._history = History()
        self._server: Server | None = None
        self._listening: Health | None = None  # None while the page is off.
        gateway.problem_finders.append(lambda now: self._listening.problems() if self._listening else [])

    async def serve(self, options: PageOptions) -> NoReturn:
        """Until cancelled. A port that is taken is tried again, and the gateway collects meanwhile."""
        clock = self._gateway.machine.clock
        self._listening = Health("page", str(options.endpoint), clock)
        try:
            self._server = await self._listen(options, self._listening)
            get_logger().info("page.serving", f"the page is at {options.url}", url=options.url)
            while True:
                self._history.sample(self._gateway.topology, clock.monotonic())
                await asyncio.sleep(SAMPLE_EVERY_S)
        finally:
            server, self._server, self._listening = self._server, None, None
            if server:
                await server.close()

    async def renew_token(self, options: PageOptions) -> bool:
        """Read it again, with the port left open. If this fails, serve anew: the old token must not go on working."""
        if server := self._server:
            with suppress(CredentialError):
                server.token = await self._read_token(options)
                return True
        return False

    async def _listen(self, options: PageOptions, health: Health) -> Server:
        while True:
            try:
                server = Server(options, await self._read_token(options), self._routes(), for_people=True)
            except (CredentialError, CannotListen) as error:
                health.down(str(error))
                await asyncio.sleep(_RETRY_S)
            else:
                if health.state == "down":
                    health.up()
                return server

    async def _read_token(self, options: PageOptions) -> str | None:
        with closing(self._gateway.machine.worker("the page's token")) as worker:
            try:
                return await worker.call(options.read_token, _TOKEN_TIMEOUT_S)
            except Hung:
                raise CredentialError(f"token_file {options.token_file} is slow to read. Check its disk.") from None

    def _routes(self) -> Routes:
        now = self._gateway.machine.clock.monotonic
        return {
            **{path: partial(_file, *file) for path, file in _FILES.items()},
            "/api/status": lambda: Response(json.dumps(self._status(), separators=(",", ":")).encode(), _JSON),
            "/api/history": lambda: Response(self._history.to_json(now()), _JSON),
            "/api/series": QueryRoute(self._series),
            "/api/fleet": QueryRoute(self._fleet),
            "/healthz": self._health,
            "/metrics": lambda: Response(expose(self._families()), CONTENT_TYPE),
        }

    async def _series(self, pairs: list[tuple[str, str]]) -> Response:
        from tickgate.service.page.series.route import answer

        return await answer(self._gateway, pairs)

    async def _fleet(self, pairs: list[tuple[str, str]]) -> Response:
        from tickgate.service.page.fleet_route import route

        return route(self._gateway.topology.rosters, pairs)

    def _health(self) -> Response:
        problems = [str(problem) for problem in self._gateway.problems()]
        return Response(
            ("\n".join(problems or ["ok"]) + "\n").encode(errors="replace"), status=503 if problems else 200
        )

    def _families(self) -> Iterator[Family]:
        metrics: list[Declared] = [*GATEWAY_METRICS, *health_metrics(self._gateway)]
        for metric in metrics:
            series = list(metric.series([self._gateway.scheduler]))
            samples = (Sample(format_labels(dict(labels)), value) for labels, value in series)
            yield Family(f"tickgate_{metric.name}", metric.kind, metric.help, samples)
        yield Family("process_resident_memory_bytes", "gauge", "Resident memory.", [Sample("", resident_bytes())])


def _file(path: Path, kind: str) -> Response:
    return Response(path.read_bytes(), f"{kind}; charset=utf-8", headers=(("Content-Security-Policy", _POLICY),))
