"""A merged record for a server that knows only named values: each statistic becomes a value of its own."""

from collections.abc import Collection, Iterator
from typing import Literal

from tickgate.readings import Record, Value

Term = Literal["count", "sum", "min", "max", "last"]
USUAL_TERMS = ["min", "max", "count"]
STATS_HELP = "the statistics of a merged record that go beside each number"


def flat_values(record: Record, terms: Collection[str]) -> Iterator[tuple[str, Value, str, str | None]]:
    """Each name and value, with the field that it is of, and its term if it is a statistic."""
    for field, value in record.values.items():
        yield field, value, field, None
        stats = record.stats.get(field) if record.stats else None
        if stats is None or stats.sum is None:
            continue
        for term, amount in stats.to_dict().items():
            if term in terms or term in stats.extras:
                name = f"{field}_{term}"
                while name in record.values:
                    name = f"stats_{name}"
                yield name, amount, field, term
