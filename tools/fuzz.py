"""Feeds drivers damaged frames and replies, with their checksums mended, and looks for a crash, a hang or growth."""

import argparse
import importlib
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tickgate.observability.config import ObservabilityConfig, configure_observability

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
fuzzing = importlib.import_module("conformance.fuzzing")
table = importlib.import_module("conformance.table")

PARSERS = {facts.name: facts for facts in table.DRIVERS if not facts.watches_pin} | {"telnet": None}


def fuzz_one(name: str, cpu_s: float, seed: int) -> tuple[bool, str]:
    """Whether it passed, and its line of the report. Its variants share the time."""
    configure_observability(ObservabilityConfig("ERROR"))
    found = fuzzing.Findings()
    try:
        if facts := PARSERS[name]:
            for changes in facts.variants:
                fuzzing.fuzz(facts.but(**changes), cpu_s / len(facts.variants), seed, found)
        else:
            fuzzing.fuzz_telnet(cpu_s, seed, found)
    except (Exception, fuzzing.Hang):
        return False, f"{name}: FAILED at input {found.inputs}, {found.last_input.hex()}\n{traceback.format_exc()}"
    counts = f"{found.inputs:,} inputs, {found.readings:,} read, {len(found.outcomes)} kinds of outcome"
    return True, f"{name}: passed. {counts}, grew by at most {found.most_growth_bytes:,} bytes"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="DRIVER", help="or telnet. By default, all")
    parser.add_argument("--minutes", type=float, default=10, help="of CPU, for each driver")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default one for each core")
    flags, failed = parser.parse_args(), 0
    if unknown := set(flags.names) - PARSERS.keys():
        parser.error(f"no driver that reads bytes is called {', '.join(sorted(unknown))}")
    one = partial(fuzz_one, cpu_s=60 * flags.minutes, seed=flags.seed)
    with ProcessPoolExecutor(flags.jobs) as pool:
        for passed, report in pool.map(one, flags.names or PARSERS):
            failed += not passed
            print(report, flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
