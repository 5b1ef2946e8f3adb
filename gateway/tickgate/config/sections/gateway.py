"""The [gateway] table."""

import socket
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from tickgate.config.plan import GatewayOptions, SourcePlan
from tickgate.config.sections.sources import MAX_TAGS, check_tags
from tickgate.config.toml.problems import Problems
from tickgate.config.toml.tables import Reader

T = TypeVar("T", bound=SourcePlan)


def plan_gateway(reader: Reader, table: object) -> GatewayOptions:
    options = reader.build_whole(GatewayOptions, table, ("gateway",)) or GatewayOptions()
    unseen = next((f", and U+{ord(char):04X} is not" for char in options.name if not char.isprintable()), "")
    if len(options.name) > 64 or unseen:
        reader.problems.error(("gateway", "name"), f"a name has at most 64 characters, all printable{unseen}")
    check_tags(reader.problems, ("gateway",), options.tags)
    if options.timezone:
        from tickgate.config.sections.timezone import check_timezone

        options = replace(options, timezone=check_timezone(reader.problems, options.timezone))
    return replace(options, name=options.name or socket.gethostname())


def with_tags(
    problems: Problems, section: str, plans: Mapping[str, T | None], tags: Mapping[str, str]
) -> dict[str, T | None]:
    """A hub's feed gets none, since its records are those of other gateways."""
    tagged = dict(plans)
    for name, plan in plans.items():
        if plan and tags and not (plan.is_feed and plan.driver_name.lower() == "mqtt"):
            tagged[name] = replace(plan, tags=(joined := {**tags, **plan.tags}))
            if len(joined) > MAX_TAGS >= max(len(tags), len(plan.tags)):
                problems.error((section, name, "tags"), f"at most {MAX_TAGS} tags, with those of [gateway]")
    return tagged
