"""How much less than usual a node's own samples have lately supported the verdict.

A node whose row would not change the verdict stays silent, so silence alone is not consent. It becomes that
when a node also speaks once its qualm has moved. Several qualms at once mean that the state is one that no
node was trained on, or that a broken node has taken over the sum.

A node's entry in the setting `familiar` is hex: for each class, the support in 1/128 that the node usually
gives it, or 0 if it does not know it. A node with many inputs also has, for each class and input, the mean
plus 128, and 512 over the standard deviation.
"""

from binascii import unhexlify

from covey.node.belief import ODDS
from covey.node.compat import const, micropython, ptr8, ptr16
from covey.node.policies.tally_wire import NO_QUALM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NEGLIGIBLE = const(145)
# Mean squared deviations from a class, in 1/256. Between these two, support falls with their square.
_ORDINARY = const(384)
_STRANGE = const(1088)


class Qualm:
    def __init__(self, network: "dict[str, Any]", settings: "dict[str, Any]", me: int) -> None:
        self._table = unhexlify(settings["familiar"][me])
        self._step = settings["qualm"]
        classes, width = network["classes"], network["inputs"][me]
        if len(self._table) not in (classes, classes * (1 + 2 * width)):  # viper checks no bounds
            raise ValueError("familiar is not for this node")
        self._evidence = bytearray(classes)
        self._inputs = bytearray(width if len(self._table) > classes else 0)
        self._sensed = False
        self._fine = 0  # eight times the running mean, which spans about as many rounds
        self._told = 0

    def hold(self, inputs: "Any", evidence: "bytes | None") -> None:
        """Keeps a round's sample until its verdict is known."""
        self._sensed = evidence is not None
        if evidence is not None:
            self._evidence[:] = evidence
            if self._inputs:
                self._inputs[:] = inputs

    def weigh(self, verdict: int) -> bool:
        """True if the gateway should hear of the qualm now."""
        usual = self._table[verdict] if self._sensed else 0
        shortfall = usual and usual - _support(self._evidence, self._inputs, self._table, verdict)
        self._fine += shortfall - (self._fine >> 3)
        now = self._fine >> 3
        return abs(now - self._told) >= self._step and max(now, self._told) >= self._step

    def tell(self) -> bytes:
        self._told = self._fine >> 3
        return bytes((min(NO_QUALM[0] + self._told, 255),))


@micropython.viper
def _support(evidence, inputs, familiar, label: int) -> int:
    """The probability, in 1/128, that the evidence gives to a class, and less if the inputs are unlike it.

    A classifier only ranks the classes that it knows, so it can be sure of a sample like none of them.
    """
    penalties = ptr8(evidence)
    values = ptr8(inputs)
    table = ptr8(familiar)
    odds = ptr16(ODDS)
    if penalties[label] >= _NEGLIGIBLE:
        return 0
    classes = int(len(evidence))
    whole = 1
    for k in range(classes):
        if table[k] != 0 and penalties[k] < _NEGLIGIBLE:  # among the classes that the node knows
            whole += odds[penalties[k]]
    support = (odds[penalties[label]] << 7) // whole
    width = int(len(inputs))
    at = classes + 2 * width * label
    distance = 0
    for i in range(width):
        deviation = (((values[i] ^ 128) - table[at]) * table[at + 1]) >> 5
        square = deviation * deviation
        distance += square if square < 4096 else 4096  # one drifting input must not decide
        at += 2
    if distance <= _ORDINARY * width:
        return support
    distance = distance // width
    if distance > _STRANGE:
        distance = _STRANGE
    return support * _ORDINARY * _ORDINARY // (distance * distance)
