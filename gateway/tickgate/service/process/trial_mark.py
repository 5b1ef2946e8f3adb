"""Telling, by the mark that a trial leaves, whether a graph's files hold a change that was never proven."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from tickgate.kit._texts import LISTING


def digests_of(texts: Mapping[str, str]) -> dict[str, str]:
    return {name: hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest() for name, text in texts.items()}


def is_unproven(found: Mapping[str, str], good: Mapping[str, str], mark: Path) -> bool:
    """Whether the files that were found are those of a trial, or a mixture of those and the good ones."""
    with suppress(OSError, ValueError):
        tried, known = json.loads(mark.read_bytes()), digests_of(good)
        files = {name: digest for name, digest in digests_of(found).items() if not name.startswith(LISTING)}
        return found != good and all(digest in (tried.get(name), known.get(name)) for name, digest in files.items())
    return False
