"""The slowest random tests have two sizes: one for `make test`, and one for `make drills`."""

import os


def tries(quick, thorough):
    return thorough if os.environ.get("TICKGATE_THOROUGH") else quick
