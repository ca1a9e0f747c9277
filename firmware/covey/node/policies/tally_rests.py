"""Finds a node whose inputs stay the same for too long in two states. In one, it may only be at rest."""


class Rests:
    def __init__(self, limits: "list[int]") -> None:
        self._limits = limits
        self._rounds_in: "dict[int, dict[int, int]]" = {}  # for each stale node, by state
        self.named: "list[int]" = []

    def hear(self, node: int, stale: bool) -> None:
        if stale and self._limits:
            self._rounds_in.setdefault(node, {})
        elif self._rounds_in.pop(node, None) is not None and node in self.named:
            self.named.remove(node)

    def note(self, state: int) -> None:
        for node, rounds_in in self._rounds_in.items():
            if node not in self.named:
                rounds_in[state] = rounds_in.get(state, 0) + 1
                if sum([rounds >= self._limits[node] for rounds in rounds_in.values()]) > 1:
                    self.named.append(node)
