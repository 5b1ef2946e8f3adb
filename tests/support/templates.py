"""Running a graph's own `http` sinks, on the virtual clock, against a loopback server."""

import asyncio
from urllib.parse import parse_qsl, urlsplit

from tickgate.config.graph import parse_graph
from tickgate.sim.setting import play


def run_for(graph, seconds, folder=None, script=None):
    """Gives the problems at its end. `script(gateway)` runs first."""
    problems = []

    async def run(gateway):
        if script:
            await script(gateway)
        await asyncio.sleep(seconds)
        problems.extend(map(str, gateway.problems()))

    play(parse_graph(graph), folder, run)
    return problems


def query_of(request):
    return dict(parse_qsl(urlsplit(request.path).query, keep_blank_values=True))
