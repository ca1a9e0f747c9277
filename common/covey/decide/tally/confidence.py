"""How likely a verdict is to be right, by the curves that training learnt.

    all is well          a curve of the verdict's lead, and then one more for each origin that is missing
    a node is wrong      that node's curve of the lead that the others give the verdict
    an untrained state   never sure if the mismatch is high, and none if it is far beyond any right verdict's

`suspicion` mixes the first two. The result falls while the site is quieter than it has ever been.
"""

from covey.decide import roster
from covey.decide.curves import calibrated
from covey.decide.tally.agreement import REVIEW_ROUNDS, Agreement, reviewed
from covey.decide.tally.suspicion import Suspicion
from covey.decide.tally.usual import Comparison
from covey.node.belief import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from covey.decide.tally.sum import Sum
    from covey.node.policies.tally.contracts import ConfidenceModel

# The most, where an untrained state cannot be ruled out. A new person's known states look as odd, so a
# confidence that went on falling with the mismatch would be too low.
UNSURE = 896
_NEGLIGIBLE = 8  # a chance of being wrong
_DRIFT_CLASSES = 3  # fewer cannot tell one odd state from a lasting change
_DRIFT_REVIEWS_MIN, _DRIFT_REVIEWS = 2, 8
_DRIFT_SPREAD = 3  # drift moves some classes this many times as far as most


class Confidence:
    def __init__(self, model: "ConfidenceModel", classes: int) -> None:
        self._model, self._classes = model, classes
        self._comparison = Comparison(model["usual"], classes)
        self._suspicion = Suspicion(model["agreements"])
        self._agreements = [Agreement(classes) for _ in model["usual"]]
        self._mismatches: "dict[int, tuple[int, int]]" = {}  # by class: its reviews, and their average
        self._drift = 0
        self._quiet_rounds, self._age_rounds = model["quiet_rounds"], 0
        self._sum: "Sum | None" = None
        self._chance = self._rounds = 0

    def weigh(self, now: "Sum", nodes: roster.Roster, cloud_gone: bool) -> int:
        """In 1/1024, or 0 in an untrained state. Call it once in each round whose sum names a class."""
        self._rounds += 1
        reviews = self._model["usual"] and self._rounds % REVIEW_ROUNDS == 0
        if self._model["usual"] and now is not self._sum:
            self._comparison.take(now.fresh_rows())
        if reviews:
            agreements = reviewed(self._agreements, self._comparison.views())
            named, cleared = self._suspicion.review(agreements, nodes.named)
            for node in named + cleared:
                nodes.note(node, roster.CONTRADICTS if node in named else roster.AGREES)
            self._follow_drift(now.label)
        if reviews or now is not self._sum:
            self._sum, self._chance = now, self._chance_of(now, cloud_gone)
        return self._after_silence(self._chance, nodes)

    def _chance_of(self, now: "Sum", cloud_gone: bool) -> int:
        model, most = self._model, self._model["mismatch_max"]
        mismatch = self._comparison.mismatch(now.label)
        if most is not None and mismatch > most + _DRIFT_SPREAD * self._drift:
            return 0
        missing = [curve for node, curve in enumerate(model["without"][:-1]) if node not in now.shares]
        well, ceiling = calibrated(model["lead"], now.lead()), CERTAIN
        for curve in missing + model["without"][-1:] * cloud_gone:
            well, ceiling = calibrated(curve, well), calibrated(curve, ceiling)
        mixed = well * CERTAIN
        for node, wrong in self._suspicion.chances.items():
            if wrong > _NEGLIGIBLE and node in now.shares:
                mixed += wrong * (min(calibrated(model["if_wrong"][node], now.lead(node)), ceiling) - well)
        nodes, sure = len(model["usual"]), model["mismatch_sure"] + self._drift
        is_odd = most is not None and mismatch * nodes > sure * (nodes - len(missing))
        return max(1, min(mixed // CERTAIN, UNSURE if is_odd else CERTAIN))

    def _follow_drift(self, label: int) -> None:
        """What most classes have lately had in common is no sign of an untrained state."""
        reviews, average = self._mismatches.get(label, (0, 0))
        reviews = min(reviews + 1, _DRIFT_REVIEWS)
        self._mismatches[label] = (reviews, average + (self._comparison.mismatch(label) - average) // reviews)
        seen = sorted([mean for count, mean in self._mismatches.values() if count >= _DRIFT_REVIEWS_MIN])
        if len(seen) >= _DRIFT_CLASSES:
            self._drift = max(0, seen[(len(seen) - 1) // 2] - self._model["mismatch_usual"])

    def _after_silence(self, chance: int, nodes: roster.Roster) -> int:
        """Silence confirms a verdict only if nodes live. It would reach a guess as the last one falls due."""
        age = nodes.age_rounds() or 0
        if age < self._age_rounds:
            self._quiet_rounds = max(self._quiet_rounds, self._age_rounds)
        self._age_rounds = age
        if age <= self._quiet_rounds:
            return chance
        above_guess = max(0, chance - CERTAIN // self._classes)
        until_due = max(nodes.allowed_rounds) - self._quiet_rounds
        return chance - above_guess * (age - self._quiet_rounds) // until_due

    def forget(self) -> None:
        """A node has fallen due, so this silence says nothing of how quiet a living site can be."""
        self._age_rounds = 0
