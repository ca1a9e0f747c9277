"""Tally at the gateway: sums the rows, repeats the sum to the nodes, and publishes the verdict."""

from covey.node import belief
from covey.node.policies import tally_wire as wire
from covey.node.policies.base import GATEWAY, UNKNOWN, Observer
from covey.node.policies.tally_cloud import CloudDesk
from covey.node.policies.tally_rests import Rests
from covey.node.policies.tally_rows import Rows, fading
from covey.node.policies.tally_unease import Unease
from covey.node.policies.tally_watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LOSSY_ROUNDS = 100  # how long one repeated frame marks the channel as lossy
_LOSSY_ECHOES = 3
_DISSENT_MAX = 16  # how many rows disagree says more than how strongly one does


class TallyObserver(Observer):
    def __init__(self, network: "dict[str, Any]", settings: "dict[str, Any]") -> None:
        super().__init__(network, settings)
        self._network = network
        self._settings = settings
        self._listen = settings["listen"]
        self._steps = wire.steps(settings)
        self._star = wire.is_star(network)
        self._far = [node for node, near in enumerate(network["neighbours"]) if GATEWAY not in near]
        self._codec = wire.Codec(network, settings)
        self._rows = Rows(self.classes, 0)
        self._cloud = CloudDesk(network, settings) if wire.offloads(settings) else None
        self._asks = self._listen and (settings["doubt"] or settings["shift"])
        self._watch = Watch(network, settings) if settings["watch"] and settings["patience"] else None
        self._ignored: "list[int]" = self._watch.ignored if self._watch else []
        self._rests = Rests(settings["stale"])
        self._unease = Unease(network, settings["qualm"])
        self._without_cloud = False
        self._tune()
        self._nodes_sum, self._total = belief.zeros(self.classes), belief.zeros(self.classes)
        self._prior = bytes(network["prior"])
        self._out: "set[int]" = set()  # dead or abstaining
        self._round = self._lossy = self._echoes = 0
        self._echoed_label = UNKNOWN
        self._stale = True
        self._spoken_to = self._asking = self._auditing = False

    def _tune(self) -> None:
        self._tuned = dict(self._settings)
        if self._without_cloud:
            self._tuned.update(self._settings["without_cloud"])
        self._rows.left = fading(self._tuned["fade"])

    def begin(self, round_number: int) -> None:
        self._round = round_number
        self._asking = False
        if self._watch and self._listen:
            self._auditing = self._watch.audits(round_number, self._unease.widespread(self._ignored))
        if self._lossy:
            self._lossy -= 1
        if self._tuned["fade"] < belief.WHOLE:
            self._stale = True
        if self._far and self._rows.expire(round_number - 3 * self._network["heartbeat"], self._far):
            self._stale = True
        if self._cloud:
            self._cloud.begin()
            self._stale = True
            self._follow_cloud()
            if self._without_cloud and self._far and round_number % self._network["heartbeat"] == 0:
                self._announce()  # nothing acknowledges a row on its way outwards

    def _follow_cloud(self) -> None:
        if self._cloud and self._cloud.gone != self._without_cloud:
            self._without_cloud = self._cloud.gone
            self._tune()
            self._announce()

    def _announce(self) -> None:
        self._stale = True
        self._echoes = _LOSSY_ECHOES if self._lossy else 1

    def hear(self, turn: int, sender: int, message: bytes) -> None:
        self._spoken_to = True
        step = self._steps[turn]
        if step >= wire.UPLOAD:
            if step == wire.UPLOAD_AGAIN:
                self._lossy = _LOSSY_ROUNDS
            if (
                self._cloud
                and len(message) == self._network["inputs"][sender]
                and sender not in self._ignored
            ):
                self._cloud.hear(sender, bytes(message))
            return
        for origin, flags, age, row, notes in self._codec.entries(sender, message):
            if not flags & wire.RELAYED:
                self._take_notes(sender, flags, notes)
            if flags & wire.REPEATED:
                self._lossy = _LOSSY_ROUNDS
            if origin < self.nodes and self._rows.is_new(origin, self._round - age):
                self._rows.held[origin] = (row, self._round - age)
                self._out.discard(origin)
                self._stale = True
            if flags & wire.ABSTAINS:
                self._drop(origin)
        if self._star:
            self._announce()

    def _take_notes(self, node: int, flags: int, notes: bytes) -> None:
        self._rests.hear(node, flags & wire.STALE != 0)
        if self._settings["qualm"]:
            self._unease.qualms[node], notes = notes[0] - wire.NO_QUALM[0], notes[1:]
        if notes and self._watch:
            self._watch.hear(node, notes, self._round)

    def forget(self, node: int) -> None:
        self._rows.held.pop(node, None)
        self._drop(node)
        self._announce()

    def _drop(self, node: int) -> None:
        self._out.add(node)
        self._unease.qualms.pop(node, None)
        self._rests.hear(node, False)
        if self._cloud:
            self._cloud.withdraw(node)

    def _sum(self) -> "Any":
        """Every row that counts and the prior, with the best class at 0."""
        total, classes = self._total, self.classes
        if self._stale:
            self._stale = False
            self._rows.add_up(self._nodes_sum, self._round, self._ignored)
            belief.scale(total, self._nodes_sum, classes, belief.WHOLE)
            if self._cloud:
                belief.add(total, self._cloud.row, classes, self._cloud.share())
            belief.normalise(total, classes, 16383)
            belief.add(total, self._prior, classes, self._tuned["prior"])
            belief.normalise(total, classes, 16383)
        return total

    def speak(self, turn: int) -> "bytes | None":
        step = self._steps[turn]
        if step == wire.SECOND_PASS + 1 and self._asks and self._cloud:
            confidence = belief.verdict(self._sum())[1]
            self._asking = self._cloud.wanted(self._nodes_sum, confidence)
        asks = self._asking and (step == wire.SECOND_PASS + 1 or (self._lossy and step < wire.UPLOAD_AGAIN))
        # Nodes with nothing to say hear only the first two replies, unless frames are being lost.
        all_hear = step < wire.LAST_PASS or (self._lossy and step < wire.UPLOAD_AGAIN)
        if step > wire.UPLOAD_AGAIN and not self._settings["move"]:
            all_hear = self._cloud is not None and self._cloud.answered
        echoes = self._listen and self._echoes and (all_hear or (self._spoken_to and step < wire.UPLOAD))
        audits = self._auditing and step < wire.LAST_PASS
        if not (asks or audits or echoes or self._spoken_to):
            return None
        self._spoken_to = self._auditing = False
        if echoes and all_hear:
            self._echoes -= 1
        return self._message((wire.ASK if asks else 0) | (wire.AUDIT if audits else 0), bool(echoes))

    def _message(self, flags: int, echoes: bool) -> bytes:
        flags |= (wire.NO_CLOUD if self._without_cloud else 0) | (wire.LOSSY if self._lossy else 0)
        body = bytearray()
        if self._ignored:
            flags |= wire.IGNORED
            body = bytearray((self.nodes + 7) >> 3)
            for node in self._ignored:
                body[node >> 3] |= 1 << (node & 7)
        if echoes:
            flags |= wire.SUM if self._star else wire.CLOUD
            self._echoed_label = belief.verdict(self._sum())[0]
            total = belief.zeros(self.classes)
            if self._star:
                belief.scale(total, self._nodes_sum, self.classes, belief.WHOLE)
            if self._cloud:
                belief.add(total, self._cloud.row, self.classes, self._cloud.share())
            row = bytearray(self.classes)
            belief.narrow(row, total, self.classes)
            body += b"\xff" * self.classes if self._without_cloud and not self._star else row
        return bytes((flags,)) + body

    def request(self) -> "dict[int, bytes] | None":
        if not self._cloud:
            return None
        self._sum()
        self._stale = True
        return self._cloud.request(self._nodes_sum)

    def answer(self, penalties: bytes) -> None:
        if self._cloud:
            self._cloud.answer(penalties)
            self._stale = True
            self._follow_cloud()
            # Answers to single uploads come in most rounds, and few of them are news.
            if not self._settings["move"] or belief.verdict(self._sum())[0] != self._echoed_label:
                self._announce()

    def verdict(self) -> "tuple[int, int]":
        if self._watch and self._watch.judge(self._round, self._out):
            for node in self._ignored if self._cloud else ():
                self._cloud.withdraw(node)  # type: ignore[union-attr]
            self._announce()
        found = belief.summary(self._sum(), self.classes)
        self.suspects = sorted(set(self._rests.named + (self._watch.named if self._watch else [])))
        if len(self._out) == self.nodes:
            return UNKNOWN, 0
        label, confidence = (found & 127) - 1, (found >> 7) & 2047
        tuned = self._tuned
        if label == UNKNOWN and not tuned["fade"]:
            label = self._break_tie()
        if label != UNKNOWN:
            self._rests.note(label)
        if label != UNKNOWN and tuned["calibration"]:
            # A long lead counts for less when the rows behind it disagree.
            conflict = self._conflict(label)
            score = (found >> 18) - (conflict * tuned["conflict"] >> 8)
            confidence = belief.calibrated(tuned["calibration"], score)
            if tuned["trained"]:
                agreed = 4 * conflict <= _DISSENT_MAX * self.nodes
                chance = self._unease.chance_trained(tuned["trained"], label, agreed, self._ignored)
                confidence = confidence * chance >> 10
            if confidence < tuned["unknown"]:
                label = UNKNOWN
        return label, confidence

    def _break_tie(self) -> int:
        """One round's small penalties often tie by rounding. Classes that no row tells apart stay tied."""
        first, second = sorted(
            [
                (self._total[k], self._rows.against(k, self._round, self._ignored), k)
                for k in range(self.classes)
            ]
        )[:2]
        return UNKNOWN if first[1] == second[1] else first[2]

    def _conflict(self, label: int) -> int:
        against = self._rows.against(label, self._round, self._ignored)
        if self._cloud:
            against.append(self._cloud.row[label] * self._cloud.share() >> 8)
        return sum([min(penalty, _DISSENT_MAX) for penalty in against])

    def inherit(self, earlier: "Any") -> None:
        if self._watch:
            self._watch, self._ignored = earlier._watch, earlier._ignored
            self._echoes = len(self._ignored) and 1
        self._rests, self._unease.agreed = earlier._rests, earlier._unease.agreed
        if earlier._without_cloud:
            self._cloud = earlier._cloud
            self._follow_cloud()

    def belief(self) -> "Any":
        row = bytearray(self.classes)
        belief.narrow(row, self._sum(), self.classes)
        return row

    def rows(self) -> "dict[int, bytes]":
        shares = {
            origin: (row, self._rows.share(origin, self._round))
            for origin, (row, _) in self._rows.held.items()
            if origin not in self._ignored
        }
        if self._cloud and self._cloud.share():
            shares[GATEWAY] = (self._cloud.row, self._cloud.share())
        return {origin: bytes([p * share >> 8 for p in row]) for origin, (row, share) in shares.items()}
