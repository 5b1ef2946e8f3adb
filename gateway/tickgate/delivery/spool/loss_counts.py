"""What a sink has merged, dropped or had refused: in all, and in the last spell of each kind."""

import asyncio

_EPISODE_GAP_S = 300.0


class LossCounts:
    def __init__(self) -> None:
        self.merged = self.dropped = self.dead_letters_dropped = 0
        self.recent: dict[str, tuple[int, float, float]] = {}  # Each kind's last spell of losses: count, first, last.

    def count_losses(self, **counts: int) -> None:
        now = asyncio.get_running_loop().time()
        self.merged += counts.get("merged", 0)
        self.dropped += counts.get("dropped", 0)
        self.dead_letters_dropped += counts.get("dead_letters_dropped", 0)
        for kind, count in counts.items():
            if count:
                before, since, last = self.recent.get(kind, (0, now, now))
                self.recent[kind] = (before + count, since, now) if now - last < _EPISODE_GAP_S else (count, now, now)
