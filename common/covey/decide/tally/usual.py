"""Holds the nodes' rows against those that training saw in each class.

A row ranks the classes, but it also has a shape, and a node's rows have much the same shape whenever the same
class holds. A row's *distance* from a class is its mean squared deviation from the node's usual row there,
over what that was in training. This also reads rows that were trained to mean something only in the sum.
"""

from binascii import unhexlify

from covey.node import belief
from covey.node.compat import const, micropython, ptr8, ptr16

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from covey.node.contracts import Row
    from covey.node.policies.tally.contracts import UsualRows

    Views = tuple[list[int], list[int]]

ORDINARY = const(64)  # the distance of an average row from its own class
ONE_NODES_MISMATCH = const(256)  # the most that it can add
_OBJECTION_MAX = const(48)  # three nats, since one row in twenty is a fluke


class Comparison:
    def __init__(self, tables: "Sequence[UsualRows]", classes: int) -> None:
        self._tables = [(unhexlify(table["rows"]), table["spread"]) for table in tables]
        self._classes = classes
        self._rows: "Mapping[int, Row]" = {}
        self._distances = [belief.zeros(classes) for _ in tables]
        self._objections = [bytearray(classes) for _ in tables]  # the distances, as a row of penalties
        self._views: "dict[int, Views] | None" = None

    def take(self, rows: "Mapping[int, Row]") -> None:
        """The rows to compare from now on, by node."""
        for node, row in rows.items():
            if row is not self._rows.get(node):
                _measure(self._distances[node], self._objections[node], row, *self._tables[node])
        self._rows, self._views = rows, None

    def mismatch(self, label: int) -> int:
        """How much further from a class the rows are than in training, all together."""
        return sum([min(self._distances[node][label] - ORDINARY, ONE_NODES_MISMATCH) for node in self._rows])

    def views(self) -> "dict[int, Views]":
        """By node, the classes' probabilities from the shape of its row, and from the others' rows."""
        if self._views is None:
            self._views, total = {}, belief.zeros(self._classes)
            for node in self._rows:
                belief.add(total, self._objections[node], self._classes, belief.WHOLE)
            for node in self._rows if len(self._rows) > 1 else ():
                own, others = self._objections[node], total[:]
                belief.subtract(others, own, self._classes, belief.WHOLE)
                self._views[node] = (belief.probabilities(own), belief.probabilities(others))
        return self._views


@micropython.viper
def _measure(distances, objections, row, usual_rows, spread: int):  # type: ignore[no-untyped-def]
    far = ptr16(distances)
    against = ptr8(objections)
    penalties = ptr8(row)
    usual = ptr8(usual_rows)
    classes = int(len(row))
    nearest = 65535
    for k in range(classes):
        total = 0
        squares = 0
        for i in range(classes):
            deviation = penalties[i] - usual[k * classes + i]
            total += deviation
            squares += deviation * deviation
        # Only the differences between a row's penalties mean anything, so the mean deviation is taken off.
        distance = (squares - total * total // classes) * ORDINARY // (spread * classes)
        far[k] = distance if distance < 65535 else 65535
        if far[k] < nearest:
            nearest = far[k]
    for k in range(classes):
        # Half the Gaussian log likelihood, since a row's penalties are far from independent.
        penalty = (far[k] - nearest) * classes * 4 // ORDINARY
        against[k] = penalty if penalty < _OBJECTION_MAX else _OBJECTION_MAX
