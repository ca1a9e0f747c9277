"""How well each node has lately agreed with the others: the correlation of its view and theirs, in 1/1024.

Two views that always favour the commonest class would agree without telling states apart. So most of each
class's mean is taken off first. Some stays, so that views can still be compared while one state lasts.
"""

from math import sqrt

from covey.node.belief import CERTAIN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

    from covey.decide.tally.usual import Views

REVIEW_ROUNDS = 8
REVIEWS = 64  # in the averages
_FINE = 256  # the averages are in such parts, so that rounding does not drag them
_EIGHTHS_OF_THE_MEAN = 7
# Added to the variance. Without it, the noise of a node that says next to nothing would count in full.
_VARIANCE_FLOOR = CERTAIN * CERTAIN * _FINE // 50


class Agreement:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        self._means = [0] * (2 * classes + 3)  # of both views, and then of their three products
        self.reviews = self.value = 0

    def review(self, views: "Views") -> None:
        classes, even = self._classes, CERTAIN // self._classes
        found = [probability - even for view in views for probability in view]
        found += _products(found, classes)
        reviews = self.reviews = min(self.reviews + 1, REVIEWS)
        means = self._means = [
            mean + (new * _FINE - mean) // reviews for mean, new in zip(self._means, found)
        ]
        own, others, shared = [
            mean - of_means * _EIGHTHS_OF_THE_MEAN // (8 * _FINE)
            for mean, of_means in zip(means[-3:], _products(means, classes))
        ]
        self.value = CERTAIN * shared // (int(sqrt(max(own, 0)) * sqrt(max(others, 0))) + _VARIANCE_FLOOR)

    def commonest_share(self) -> int:
        """The mean probability of the class that the others' view has favoured most."""
        return max(self._means[self._classes : -3]) // _FINE + CERTAIN // self._classes


def reviewed(agreements: "list[Agreement]", views: "Mapping[int, Views]") -> "dict[int, Agreement]":
    """The agreements of the nodes that have views, once they have taken those in."""
    for node, own in views.items():
        agreements[node].review(own)
    return {node: agreements[node] for node in views}


def _products(views: "list[int]", classes: int) -> "list[int]":
    """Of two views end to end: the first with itself, the second with itself, and each with the other."""
    own = others = shared = 0
    for k in range(classes):
        first, second = views[k], views[classes + k]
        own += first * first
        others += second * second
        shared += first * second
    return [own, others, shared]
