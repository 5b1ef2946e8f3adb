"""The ids that a node has passed, as digests: about 25 bytes each in memory, and saved a page at a time."""

from base64 import b64decode, b64encode
from hashlib import blake2b
from typing import Any

_DIGEST_BYTES = 12
_PAGE_IDS = 128
_BUCKET_IDS = 128


def digest_of(identity: str) -> bytes:
    return blake2b(identity.encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES).digest()


class Ledger:
    """Remembers at least the last `keep` ids, and at most a page more."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._pages: dict[int, bytearray] = {}  # Oldest first; all but the last are full.
        self._buckets = [bytearray() for _ in range(1 + keep // _BUCKET_IDS)]  # The same digests, for finding them.
        self._newest = -1
        self._saved = range(0)
        self._unsaved_from: int | None = None

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._bucket(digest)

    def add(self, digest: bytes) -> None:
        if not self._pages or len(self._pages[self._newest]) >= _PAGE_IDS * _DIGEST_BYTES:
            self._newest += 1
            self._pages[self._newest] = bytearray()
            while (len(self._pages) - 2) * _PAGE_IDS >= self._keep:
                for old in _split(self._pages.pop(self._newest + 1 - len(self._pages))):
                    del self._bucket(old)[:_DIGEST_BYTES]
        self._pages[self._newest] += digest
        self._bucket(digest).extend(digest)
        if self._unsaved_from is None:
            self._unsaved_from = self._newest

    def take_changes(self) -> dict[str, str | None]:
        if self._unsaved_from is None:
            return {}
        held = range(self._newest + 1 - len(self._pages), self._newest + 1)
        changes: dict[str, str | None] = {
            str(n): None for n in range(self._saved.start, min(self._saved.stop, held[0]))
        }
        for number in range(max(self._unsaved_from, held[0]), held.stop):
            changes[str(number)] = b64encode(self._pages[number]).decode()
        self._saved, self._unsaved_from = held, None
        return changes

    def restore(self, pages: dict[str, Any]) -> None:
        numbers = sorted(map(int, pages))
        self._newest = numbers[0] - 1
        for number in numbers:
            for digest in _split(b64decode(pages[str(number)])):
                self.add(digest)
        self._saved, self._unsaved_from = range(numbers[0], numbers[-1] + 1), None

    def joined_to(self, pages: dict[str, Any]) -> "Ledger":
        """A ledger of those older pages, and then of its own ids."""
        whole = Ledger(self._keep)
        if pages:
            whole.restore(pages)
        for page in self._pages.values():
            for digest in _split(page):
                whole.add(digest)
        return whole

    def _bucket(self, digest: bytes) -> bytearray:
        return self._buckets[hash(digest) % len(self._buckets)]


def _split(page: bytes | bytearray) -> list[bytes]:
    whole = bytes(page)
    return [whole[at : at + _DIGEST_BYTES] for at in range(0, len(whole), _DIGEST_BYTES)]
