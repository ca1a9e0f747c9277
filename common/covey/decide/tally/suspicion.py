"""How likely each node is to be wrong, from its agreement with the others.

Training has measured each node's agreement when it is healthy and when it is wrong. Its *health* is 1024 at
the first and 0 at the second. At most one node is taken to be wrong, so two that contradict each other share
the suspicion.
"""

from math import log

from covey.decide.tally.agreement import REVIEWS
from covey.node.belief import CERTAIN, probabilities

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from covey.decide.tally.agreement import Agreement
    from covey.node.policies.tally.contracts import Agreements

_ODDS_AGAINST = 8  # that any node is wrong, before the agreements are known
_DEVIATION = 102  # of an agreement on later days, from what training found
_SPAN_MIN = 51  # from wrong to healthy
_HEALTH_AT_FIRST = 768
_NAMED_PENALTY, _NAMED_HEALTH = -160, 102
_HEALTHY = 614
_ONE_STATE = 640  # a larger share of one class cannot tell a wrong node from one that misreads that class


class Suspicion:
    def __init__(self, expected: "Sequence[Agreements]") -> None:
        self._scales = [(own["wrong"], max(own["healthy"] - own["wrong"], _SPAN_MIN)) for own in expected]
        self.chances: "dict[int, int]" = {}  # in 1/1024

    def review(
        self, agreements: "Mapping[int, Agreement]", suspects: "Sequence[int]"
    ) -> "tuple[list[int], list[int]]":
        """Returns the nodes to name, and those to clear. `suspects` may have been named before a restart."""
        prior = int(16 * log(_ODDS_AGAINST * len(self._scales)))
        healths, penalties = {}, {}
        for node, agreement in agreements.items():
            (wrong, span), reviews = self._scales[node], agreement.reviews
            # Until its average is full, the rest of it is what was known of the node.
            known = 0 if node in suspects else _HEALTH_AT_FIRST
            health = (agreement.value - wrong) * CERTAIN // span
            health = healths[node] = known + (health - known) * reviews // REVIEWS
            # The log ratio of two normal densities, one about each end of the span.
            penalties[node] = prior + 16 * span * span * (health - CERTAIN // 2) // (CERTAIN * _DEVIATION**2)
        self.chances = dict(zip(penalties, probabilities(list(penalties.values()) + [0])))
        cleared = [node for node in suspects if healths.get(node, 0) > _HEALTHY]
        odd = [node for node, health in healths.items() if health <= _HEALTHY]
        # If several look odd, the site may have changed. With two nodes, it is one word against another.
        if len(odd) != 1 or len(healths) < 3:
            return [], cleared
        node, agreement = odd[0], agreements[odd[0]]
        is_tested = agreement.reviews == REVIEWS and agreement.commonest_share() <= _ONE_STATE
        is_wrong = healths[node] < _NAMED_HEALTH and penalties[node] < _NAMED_PENALTY
        return odd if is_tested and is_wrong else [], cleared
