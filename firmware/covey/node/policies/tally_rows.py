"""The newest row of each origin. A new row replaces the old, so no evidence ever counts twice."""

from covey.node import belief

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AGE_MAX = 255


def fading(fade: int, left: "Any" = None) -> "Any":
    """What is left of a row after 0 to AGE_MAX rounds, in 1/256.

    Give an earlier table to overwrite: a board that has run for a while may have no gap so large in its heap.
    """
    left = left or belief.zeros(AGE_MAX + 1)
    share = 1 << 20
    for age in range(AGE_MAX + 1):
        left[age] = share >> 12
        share = share * fade >> 8
    return left


class Rows:
    """Rows are kept as they were sent, and faded by their age when read: a quiet round touches none."""

    def __init__(self, classes: int, fade: int) -> None:
        self.held: "dict[int, tuple[Any, int]]" = {}  # origin: row, the round in which it was sent
        self.left = fading(fade)
        self._classes = classes

    def is_new(self, origin: int, sent: int) -> bool:
        return origin not in self.held or self.held[origin][1] < sent

    def share(self, origin: int, now: int) -> int:
        return self.left[min(now - self.held[origin][1], AGE_MAX)]

    def add_up(self, total: "Any", now: int, without: "Any" = ()) -> None:
        classes, left = self._classes, self.left
        belief.clear(total, classes)
        for origin, (row, sent) in self.held.items():
            share = left[now - sent if now - sent < AGE_MAX else AGE_MAX]
            if share and origin not in without:
                belief.add(total, row, classes, share)

    def against(self, label: int, now: int, without: "Any") -> "list[int]":
        """Each row's penalty for one class, by origin."""
        return [
            self.held[origin][0][label] * self.share(origin, now) >> 8
            for origin in sorted(self.held)
            if origin not in without
        ]

    def expire(self, before: int, origins: "Any") -> bool:
        """Drops the rows of `origins` that were sent before a round. True if there were any."""
        old = [origin for origin in origins if origin in self.held and self.held[origin][1] < before]
        for origin in old:
            del self.held[origin]
        return bool(old)
