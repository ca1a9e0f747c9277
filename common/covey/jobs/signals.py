"""Plays tally, and records for each round what its confidence is learnt from."""

from array import array

from covey.decide.tally.agreement import REVIEW_ROUNDS, Agreement, reviewed
from covey.decide.tally.usual import Comparison
from covey.jobs.rounds import looked_up, replay, replayer_for
from covey.node.policies.base import UNKNOWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from covey.decide.tally.sum import Sum
    from covey.node.contracts import Network

    Describe = Callable[[Sum, bool], list[int]]  # also told whether the agreements are due for a review

NO_ROW = -32768
HEAD = 4


def signals(arguments: "Any", blobs: "Any") -> "Any":
    """In 16 bits: the verdict, its age, its lead `without` a node, its mismatch, and the agreements."""
    network: "Network" = arguments["network"]
    nodes = range(network["nodes"])
    comparison = Comparison(arguments["usual"], network["classes"])
    agreements = [Agreement(network["classes"]) for _ in nodes]

    def describe(now: "Sum", reviews: bool) -> "list[int]":
        comparison.take(now.fresh_rows() if arguments["usual"] else {})
        heard = reviewed(agreements, comparison.views()) if reviews else {}
        found = [now.lead(arguments["without"]), comparison.mismatch(now.label)]
        return found + [heard[node].value if node in heard else NO_ROW for node in nodes]

    return _record(network, blobs, HEAD + len(nodes), describe)


def rows(network: "Network", blobs: "Any") -> "Any":
    """In 16 bits: the verdict, its age, and each node's row."""
    nodes, nothing = range(network["nodes"]), [NO_ROW] * network["classes"]

    def describe(now: "Sum", reviews: bool) -> "list[int]":
        fresh = now.fresh_rows()
        return [penalty for node in nodes for penalty in fresh.get(node, nothing)]

    return _record(network, blobs, 2 + len(nodes) * len(nothing), describe)


def _record(network: "Network", blobs: "Any", width: int, describe: "Describe") -> "Any":
    replayer = replayer_for(network)
    record = array("h", bytes(2 * width * len(blobs["samples"]) // network["nodes"]))
    described: "list[Any]" = [None, None]

    def note(number: int) -> None:
        at, decider = number * width, replayer.decider
        record[at] = replayer.counts[0]
        if record[at] != UNKNOWN:
            now = decider.observer.sum()  # type: ignore[attr-defined]
            reviews = number % REVIEW_ROUNDS == 0
            if reviews or now is not described[0]:
                described[:] = [None if reviews else now, array("h", describe(now, reviews))]
            record[at + 1] = min(decider.roster.age_rounds() or 0, 32767)
            record[at + 2 : at + width] = described[1]

    replay(replayer, blobs, looked_up(blobs.get("answers"), network["classes"]), after=note)
    return record
