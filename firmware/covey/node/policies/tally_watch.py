"""Finds a node that keeps contradicting the others, from the nodes' diaries (see `tally_diary`).

Each page is blamed on the node that the others find most surprising. Surprise beyond what is `usual` for a
node adds up in its account, and agreement pays it off. Past `aside` the node is ignored, until half of
that is left. This can come early, since it is soon undone. Naming a node sends someone to look at it, so that
waits until the account is past `patience` and the node has been wrong in several `states`: one that errs in
one state alone has only drifted. A named node is ignored until it has paid in full.
"""

from covey.node import belief
from covey.node.policies.base import GATEWAY
from covey.node.policies.tally_diary import LEVELS, shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LEAST, _MOST = -32, 64  # the surprise of one page, in 1/16 nat
_LATE_ROUNDS = 4  # beyond a heartbeat
_AUDIT_ROUNDS = 8  # at least, between two audits
_AUDITS_SAVED = 4  # one is earned in two heartbeats


def read(page: bytes, classes: int) -> "list[int]":
    return [LEVELS[page[k >> 2] >> (2 * (k & 3)) & 3] for k in range(classes)]


def surprises(rows: "dict[int, list[int]]") -> "dict[int, tuple[int, int]]":
    """For each node: -ln of the Bayes factor that it saw the state that the others saw, and which that is."""
    classes = len(next(iter(rows.values())))
    total = [sum([row[k] for row in rows.values()]) for k in range(classes)]
    flat = _soft_least([0] * classes)
    together = _soft_least(total)
    found = {}
    for node, row in rows.items():
        others = [total[k] - row[k] for k in range(classes)]
        surprise = together - _soft_least(others) - _soft_least(row) + flat
        found[node] = (surprise, belief.best(others))
    worst = max([surprise for surprise, _ in found.values()])
    for node, (surprise, state) in list(found.items()):
        found[node] = (0 if 0 < surprise < worst else max(_LEAST, min(surprise, _MOST)), state)
    return found


def _soft_least(penalties: "list[int]") -> int:
    """-ln of the sum of the odds."""
    least = min(penalties)
    share = (4096 << 12) // sum(
        [belief.ODDS[penalty - least] for penalty in penalties if penalty - least < 145]
    )
    steps = 0
    while belief.ODDS[steps] + belief.ODDS[steps + 1] > 2 * share:
        steps += 1
    return least - steps


class Watch:
    def __init__(self, network: "dict[str, Any]", settings: "dict[str, Any]") -> None:
        self._classes = network["classes"]
        self._size, _, self._rounds = shape(network)
        self._wait = network["heartbeat"] + _LATE_ROUNDS
        self._watched = [node for node, near in enumerate(network["neighbours"]) if GATEWAY in near]
        self._alive = self._watched
        self._settings = settings
        self._aside = settings["aside"] or min(settings["patience"])
        self._audit_price = 2 * network["heartbeat"]
        self._savings = _AUDITS_SAVED * self._audit_price
        self._since_audit = 0
        self._pages: "dict[int, dict[int, list[int]]]" = {}  # by the round after their stretch, then by node
        self._judged = -1
        self._accounts = [0] * network["nodes"]
        self._wrong_in: "list[dict[int, int]]" = [{} for _ in self._accounts]
        self.ignored: "list[int]" = []
        self.named: "list[int]" = []

    def audits(self, now: int, uneasy: bool) -> bool:
        """Whether to ask for the diaries in this round, and not wait for the heartbeats. Ask once a round."""
        self._savings = min(self._savings + 1, _AUDITS_SAVED * self._audit_price)
        self._since_audit = min(self._since_audit + 1, _AUDIT_ROUNDS)
        if (now + 1) % self._rounds or self._since_audit < _AUDIT_ROUNDS or self._savings < self._audit_price:
            return False
        if len(self._alive) < 3 or not (uneasy or any(self._in_the_balance(node) for node in self._alive)):
            return False
        self._savings -= self._audit_price
        self._since_audit = 0
        return True

    def _in_the_balance(self, node: int) -> bool:
        account, aside = self._accounts[node], self._aside
        return account < aside if node in self.ignored else aside < 2 * account

    def hear(self, node: int, pages: bytes, now: int) -> None:
        end = now + 1 - (now + 1) % self._rounds
        if end < self._judged - 2 * self._wait:  # the round number has wrapped
            self._pages, self._judged = {}, -1
        for at in range(len(pages), 0, -self._size):
            if end > self._judged:
                self._pages.setdefault(end, {})[node] = read(pages[at - self._size : at], self._classes)
            end -= self._rounds

    def judge(self, now: int, out: "Any") -> bool:
        """Reads the pages that every node not `out` has had time to send. True if `ignored` changes."""
        before = list(self.ignored)
        self._alive = [node for node in self._watched if node not in out] if out else self._watched
        for node in before[::-1]:
            if node not in self.named and not self._a_minority(0):  # too few are left to judge it
                self.ignored.remove(node)
                self._accounts[node] = 0
        while self._pages:
            end = min(self._pages)
            rows = self._pages[end]
            if now < end + self._wait and any(node not in rows for node in self._alive):
                break
            del self._pages[end]
            self._judged = end
            if len(rows) >= 3:
                found = surprises(rows)
                for doubted in (self.named, self.ignored):  # disagreeing with these is no fault
                    rest = {node: row for node, row in rows.items() if node not in doubted}
                    if 1 < len(rest) < len(rows):
                        found.update({node: min(seen, found[node]) for node, seen in surprises(rest).items()})
                for node in sorted(found):
                    self._book(node, *found[node])
        return before != self.ignored

    def _a_minority(self, more: int) -> bool:
        return 2 * (more + sum([node in self._alive for node in self.ignored])) < len(self._alive)

    def _book(self, node: int, surprise: int, state: int) -> None:
        settings, wrong_in = self._settings, self._wrong_in[node]
        aside, patience, states = self._aside, settings["patience"][node], settings["states"]
        excess = surprise - settings["usual"][node]
        self._accounts[node] = account = max(0, min(self._accounts[node] + excess, patience + aside))
        wrong_in[state] = max(0, min(wrong_in.get(state, 0) + excess, patience))
        if not account:
            wrong_in.clear()
            if node in self.named:
                self.named.remove(node)
        if node not in self.ignored:
            if account > aside and self._a_minority(1):
                self.ignored.append(node)
        elif node not in self.named:
            if 2 * account <= aside:
                self.ignored.remove(node)
            elif account > patience and sum([6 * blame >= patience for blame in wrong_in.values()]) >= states:
                self.named.append(node)
