"""How long to wait before a server is tried again."""

import zlib

MIN_RETRY_S = 1.0
MAX_RETRY_S = 10.0  # With the time that connecting takes, delivery resumes within 15 s.


def backoff_s(failures: int, seed: bytes) -> float:
    longest_s = min(MAX_RETRY_S, MIN_RETRY_S * 2 ** min(failures - 1, 8))
    shortest_s = max(MIN_RETRY_S, longest_s / 2)
    jitter = zlib.crc32(seed, failures) / 2**32  # Importing `random` costs 0.15 MiB.
    return shortest_s + jitter * (longest_s - shortest_s)
