"""The nodes' qualms (see `tally_qualm`), as the gateway weighs them.

An untrained state raises them while it lasts. Drift raises them in every state, though the nodes may still
agree on each. So if the last few agreed states all looked untrained, what they had in common is taken off.
"""

from covey.node.belief import CERTAIN, calibrated
from covey.node.policies.base import GATEWAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SETTLED_ROUNDS = 12  # by which a qualm has caught up with a new state
_STATES = 3


class Unease:
    def __init__(self, network: "dict[str, Any]", step: int) -> None:
        self._nodes = sum([GATEWAY in near for near in network["neighbours"]])  # the others have no qualms
        self._step = step
        self._states = min(_STATES, network["classes"])
        self.qualms: "dict[int, int]" = {}
        self.agreed: "list[tuple[int, int]]" = []  # the latest states, each with its sum of qualms
        self._state = self._rounds = 0

    def widespread(self, ignored: "Any") -> bool:
        """Whether over a third of the nodes have qualms."""
        count = sum([qualm >= self._step for node, qualm in self.qualms.items() if node not in ignored])
        return 3 * count > max(self._nodes, 3)

    def chance_trained(self, curve: "Any", state: int, agreed: bool, ignored: "Any") -> int:
        """The chance in 1/1024 that the state is one that nodes were trained on. Ask once a round."""
        total = sum([qualm for node, qualm in self.qualms.items() if node not in ignored])
        self._rounds = min(self._rounds + 1, _SETTLED_ROUNDS) if agreed and state == self._state else 0
        self._state = state
        if self._rounds == _SETTLED_ROUNDS:
            earlier = [entry for entry in self.agreed if entry[0] != state]
            self.agreed = earlier[1 - self._states :] + [(state, total)]
        if len(self.agreed) == self._states:
            common = min([qualms for _, qualms in self.agreed])
            if 2 * calibrated(curve, -common) < CERTAIN:  # else it is no more than new people or days bring
                total -= common
        return calibrated(curve, -total)
