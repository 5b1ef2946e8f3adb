"""`/api/fleet`: searching a hub's gateways."""

import json
from collections.abc import Sequence

from tickgate.net.http.server import Response, refusal
from tickgate.service.fleet.health import fleet_status
from tickgate.service.fleet.roster import Roster


def route(rosters: Sequence[Roster], pairs: list[tuple[str, str]]) -> Response:
    query = dict(pairs)
    limit = query.pop("limit", None)
    if query.keys() - {"search"} or not (limit is None or (limit.isdecimal() and len(limit) < 10)):
        return refusal(400, "It takes search, and limit as a whole number: /api/fleet?search=shed&limit=50")
    if not rosters:
        return refusal(404, "This gateway is no hub.")
    found = fleet_status(rosters, query.get("search", ""), None if limit is None else int(limit))
    return Response(json.dumps(found, separators=(",", ":")).encode(), "application/json")
