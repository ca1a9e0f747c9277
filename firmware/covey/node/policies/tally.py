"""The `tally` policy: stay silent, tell peers, or offload. docs/tally.md explains it and its settings.

The verdict is the best class of the sum of every node's newest row. A node speaks only when its row would
noticeably change that sum. While the gateway reaches everyone it repeats the sum, so a node with nothing to
say listens to the gateway alone. Otherwise nodes listen to each other, and pass rows on.
"""

from covey.node import belief
from covey.node.compat import const
from covey.node.policies import tally_wire as wire
from covey.node.policies.base import GATEWAY, Policy
from covey.node.policies.tally_diary import Diary
from covey.node.policies.tally_gain import gain, leader
from covey.node.policies.tally_rows import AGE_MAX, Rows, fading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Rounds without a sample after which a node withdraws its row.
_ABSENT_ROUNDS = const(3)
# Sets of steps (see `tally_wire`), a bit for each.
_PASSES = const(0b0000010101)
_LATER_PASSES = const(0b0000010100)
_FIRST_REPLIES = const(0b0000001010)
_REPLIES = const(0b0010101010)
_UPLOADS = const(0b0101000000)
_ANSWER = const(0b1000000000)


def _observer(network: "dict[str, Any]", settings: "dict[str, Any]") -> "Any":
    from covey.node.policies.tally_observer import TallyObserver  # boards never load it

    return TallyObserver(network, settings)


class Tally(Policy):
    observer: "Any" = staticmethod(_observer)
    turns: "Any" = staticmethod(wire.turns)
    # fmt: off
    defaults = {
        "listen": True, "bits": 8, "rows": 3, "passes": 3,
        "gain": 256, "keep": 224, "cap": 96, "fade": 250, "prior": 256,
        "threshold": 205, "first": 512, "trust": 96, "confidence": 921,
        "doubt": 0, "shift": 0, "rest": 1, "every": 0, "move": 0, "smooth": 0, "jump": 0, "largest": 960,
        "cloud_gain": 256, "cloud_keep": 0, "cloud_fade": 250, "cloud_cap": 255, "without_cloud": {},
        "frozen": [], "stale": [], "watch": 0, "usual": [], "aside": 0, "patience": [], "states": 2,
        "qualm": 0, "familiar": [], "trained": [], "conflict": 0, "unknown": 0, "calibration": [],
    }
    # fmt: on

    def __init__(self, network: "dict[str, Any]", settings: "dict[str, Any]", me: int) -> None:
        super().__init__(network, settings, me)
        classes = self.classes
        self._network = network
        self._settings = settings
        self._listen = settings["listen"]
        self._steps = wire.steps(settings)
        self._star = wire.is_star(network)
        self._heartbeat = network["heartbeat"]
        self._codec = wire.Codec(network, settings)
        self._room = wire.relayed_rows(network, settings)
        self._memory = belief.Memory(classes, network["known"][me])
        self._nothing = bytes(classes)
        self._scratch = belief.zeros(2 * classes)
        self._rows = Rows(classes, 0)
        self._relay: "Any" = None
        self._direct = True  # whether the gateway, and not the peers, spreads the news
        self._was_near = self.gateway_near
        self._flags = 0  # the gateway's latest
        self._left_out: "Any" = ()  # the nodes that the gateway ignores
        self._ignored = False
        self._tune()

        # The sum of everyone else's rows, and this node's row as the network knows it.
        self._others = belief.zeros(classes)
        self._told: "Any" = self._nothing
        self._others_age = self._told_age = 0
        self._round = self._silent = self._absent = 0
        self._abstains = self._owed = self._repeats = self._spoke = self._said_own = False
        self._wake = self._waits = self._eager = 0

        self._frozen_after = settings["frozen"][me] if settings["frozen"] else 0
        self._stale_after = settings["stale"][me] if settings["stale"] else 0
        self._still = 0
        self._last_inputs = b""
        self._diary = Diary(network) if settings["watch"] and self.gateway_near else None
        self._qualm: "Any" = None
        if settings["qualm"] and settings["familiar"] and self._listen and self.gateway_near:
            from covey.node.policies.tally_qualm import Qualm

            self._qualm = Qualm(network, settings, me)
        self._sample: "Any" = None
        if wire.offloads(settings) and network["inputs"][me] <= settings["largest"]:
            from covey.node.policies.offload import Sample

            self._sample = Sample(network["inputs"][me], settings["smooth"], settings["jump"])
        self._uploaded: "bytes | None" = None
        self._uploading = False

    @staticmethod
    def acknowledged(settings: "dict[str, Any]") -> bool:
        return True

    def _tune(self) -> None:
        """Takes up the settings for a site with, or without, the cloud."""
        settings = dict(self._settings)
        if self._flags & wire.NO_CLOUD:
            settings.update(settings["without_cloud"])
        self._weight = self._network["weights"][self.me] * settings["gain"] >> 8
        self._keep, self._cap, self._fade = settings["keep"], settings["cap"], settings["fade"]
        self._threshold, self._sure = settings["threshold"], settings["confidence"]
        self._first = max(settings["first"], self._threshold)
        self._trust = settings["trust"] if self._listen else 0
        fading(self._fade, self._rows.left)
        self._base = belief.zeros(self.classes)
        belief.add(self._base, bytes(self._network["prior"]), self.classes, settings["prior"])

    def sense(self, round_number: int, inputs: "bytes | None", evidence: "bytes | None") -> None:
        uneasy = self._qualm and self._qualm.weigh(self._verdict())
        self._round = round_number
        self._silent += 1
        if self._told_age < AGE_MAX:
            self._told_age += 1
        if self._others_age < AGE_MAX:
            self._others_age += 1
        if self.gateway_near != self._was_near or (self._direct and self._listen and not self._star):
            self._regroup()
        self._uploading = self._spoke = False
        if not self._fade:
            self._owed = self._repeats = False
        self._take(inputs, evidence)
        if self._silent >= self._heartbeat or (uneasy and self.gateway_near and not self._ignored):
            self._owed = True
        if not self._direct:
            self._rows.expire(round_number - 3 * self._heartbeat, range(self.nodes + 1))
            self._add_up()
        self._waits = 0
        if self._listen and self.gateway_near:
            self._waits = _REPLIES if self._flags & wire.LOSSY else _FIRST_REPLIES
        if self._sample:
            self._sample.update(None if self._abstains else inputs)
            if self._upload_is_due():
                self._upload()
        self._weigh()

    def _verdict(self) -> int:
        """The best class of the sum, as the gateway has it."""
        left = self._rows.left
        told_share = 0 if self._ignored else left[self._told_age]
        return leader(self._others, left[self._others_age], self._base, self._told, told_share)

    def _regroup(self) -> None:
        """The gateway has come or gone. What it knew and what the peers know are not the same."""
        changed = self.gateway_near != self._was_near
        self._was_near = self.gateway_near
        self._direct = not self._listen or (self._star and self.gateway_near)
        if self._relay is None and self._room:
            from covey.node.policies.tally_relay import Relay

            self._relay = Relay(self._network, self.me)
        if changed:
            self._owed = self._told is not self._nothing
            self._uploaded = None
            self._flags = 0 if self.gateway_near else wire.NO_CLOUD
            self._left_out, self._ignored = (), False
            self._tune()

    def _take(self, inputs: "bytes | None", evidence: "bytes | None") -> None:
        frozen = False
        if evidence is None:
            self._absent += 1
        else:
            self._absent = 0
            limit = self._frozen_after or self._stale_after
            if limit:
                self._still = min(self._still + 1, limit) if inputs == self._last_inputs else 0
                self._last_inputs = bytes(inputs or b"")
                frozen = self._still == self._frozen_after > 0
        self.suspect = frozen
        abstains = frozen or self._absent >= _ABSENT_ROUNDS
        if abstains != self._abstains:
            self._abstains = abstains
            self._owed = True
            self._uploaded = None
        if self._diary:
            self._diary.note(self._round, None if abstains else evidence)
        if self._qualm:
            self._qualm.hold(inputs, None if abstains else evidence)
        if abstains or (evidence is None and not self._fade):
            self._absent = min(self._absent, _ABSENT_ROUNDS)
            self._memory.update(self._nothing, 0, 0, 0)
        elif evidence is not None:
            # A stale node may be at rest or stuck, so it yields to the others but is not accused.
            stale = self._still == self._stale_after > 0
            self._memory.update(evidence, self._keep, self._weight, self._cap >> 3 if stale else self._cap)

    def _weigh(self) -> None:
        """Decides in which passes this node has something to say."""
        worth = 0
        if not (self._spoke or self._abstains or self._ignored):
            left = self._rows.left
            worth = gain(
                self._scratch, self._others, left[self._others_age], self._trust, self._base,
                self._told, left[self._told_age], self._memory.row, self._codec.rounded, self._sure,
            )  # fmt: skip
        if worth >= self._first or self._repeats:
            self._eager = _PASSES
        else:
            self._eager = _LATER_PASSES if worth >= self._threshold or self._owed else 0
        self._wake = self._waits | (self._eager if self._direct else _PASSES)

    def _upload_is_due(self) -> bool:
        settings = self._settings
        if settings["every"] and self._round % settings["every"] == 0:
            return True
        move = settings["move"]
        return move and (self._uploaded is None or self._sample.moved(self._uploaded, move))

    def _upload(self) -> None:
        reaches = self.gateway_near or self._network["uplink"][self.me] == "wifi"
        if (
            reaches
            and self._sample
            and self._sample.fresh
            and not (self._flags & wire.NO_CLOUD or self._ignored)
        ):
            self._uploading = True
            self._waits |= _UPLOADS | (_ANSWER if self._listen and self.gateway_near else 0)

    def awake(self, turn: int) -> bool:
        return self._wake >> self._steps[turn] & 1 == 1

    def listens(self, turn: int, sender: int) -> bool:
        if sender == GATEWAY:
            return self._waits >> self._steps[turn] & 1 == 1
        if not self._direct:
            return True
        # Only slots before its own can change what this node says.
        first, nodes = self._round, self.nodes
        return self._trust > 0 and not self._owed and (sender - first) % nodes < (self.me - first) % nodes

    def speak(self, turn: int) -> "bytes | None":
        step = self._steps[turn]
        if step >= wire.UPLOAD:
            if not self._uploading:
                return None
            self._uploading = False
            self._uploaded = bytes(self._sample.inputs)
            if not (self._diary or self._weight):
                self._silent = 0  # a heartbeat would have nothing to carry
            return self._uploaded
        now = 3 * (self._round & 0xFFFFFFF) + (step >> 1)
        due = [] if self._direct or not self._relay else self._relay.due(now)
        own = self._eager >> step & 1 == 1 or self.me in due
        origins = [origin for origin in due if origin in self._rows.held][: self._room]
        if not (own or origins):
            return None
        message = self._own_entry() if own else b""
        for origin in origins:
            row, sent = self._rows.held[origin]
            message += bytes((wire.RELAYED + origin, min(self._round - sent, AGE_MAX)))
            message += self._codec.pack(origin, row)
        if self._relay and not self._direct:
            self._relay.sent(origins, now, own and self.me not in due)
        self._said_own = own
        return message

    def _own_entry(self) -> bytes:
        flags = wire.REPEATED if self._repeats else 0
        if self._still == self._stale_after > 0:
            flags |= wire.STALE
        rounded = self._codec.rounded
        self._told = bytes([rounded[penalty] for penalty in self._memory.row])
        self._told_age = self._silent = 0
        self._spoke = True
        self._owed = self._repeats = False
        self._weigh()
        notes = self._qualm.tell() if self._qualm else wire.NO_QUALM if self._settings["qualm"] else b""
        if self._diary and self.gateway_near:
            notes += self._diary.pages
            flags |= len(self._diary.pages) // self._diary.size << wire.PAGES_SHIFT
        if self._abstains:
            return bytes((flags | wire.ABSTAINS,)) + notes
        return bytes((flags,)) + self._codec.pack(self.me, self._told) + notes

    def delivered(self, turn: int, heard: bool) -> None:
        if self._steps[turn] >= wire.UPLOAD:
            if not heard:
                self._uploading = True
                self._uploaded = None
        elif heard:
            if self._diary and self._said_own:
                self._diary.pages = b""
            if self._relay:
                self._relay.acknowledged()
        elif self._said_own:
            self._owed = self._repeats = True
            self._weigh()

    def hear(self, turn: int, sender: int, message: bytes) -> None:
        if sender == GATEWAY:
            self._hear_gateway(message)
        else:
            for origin, _, age, row, _ in self._codec.entries(sender, message):
                self._hold(origin, sender, row, self._round - age)
        self._weigh()

    def _hold(self, origin: int, sender: int, row: "Any", sent: int) -> None:
        rows, others, classes = self._rows, self._others, self.classes
        new = origin != self.me and rows.is_new(origin, sent)
        if self._relay and not self._direct:
            self._relay.heard(origin, sender, new)
        if not new:
            return
        if origin == self.nodes and not self.gateway_near:
            flags = wire.NO_CLOUD if min(row) else 0
            if flags != self._flags:
                self._flags, self._uploaded = flags, None
                self._tune()
        if self._direct:
            # A stand-in until the gateway's next sum, which also holds the rows that this node slept through.
            belief.scale(others, others, classes, rows.left[self._others_age])
            if origin in rows.held:
                belief.subtract(others, rows.held[origin][0], classes, rows.share(origin, self._round))
            belief.add(others, row, classes, belief.WHOLE)
            belief.normalise(others, classes, 16383)
            self._others_age = 0
        rows.held[origin] = (row, sent)
        if not self._direct:
            self._add_up()

    def _add_up(self) -> None:
        self._rows.add_up(self._others, self._round, self._left_out)
        belief.normalise(self._others, self.classes, 16383)
        self._others_age = 0

    def _hear_gateway(self, message: bytes) -> None:
        classes = self.classes
        flags = message[0]
        bitmap = (self.nodes + 7) >> 3 if flags & wire.IGNORED else 0
        if len(message) != 1 + bitmap + (classes if flags & (wire.SUM | wire.CLOUD) else 0):
            return
        listed = range(self.nodes if bitmap else 0)
        self._left_out = [node for node in listed if message[1 + (node >> 3)] >> (node & 7) & 1]
        ignored = self.me in self._left_out
        changed = (flags ^ self._flags) & wire.NO_CLOUD or ignored != self._ignored
        asked = flags & wire.ASK and not self._waits & _UPLOADS
        if self._ignored and not ignored:
            self._owed = True  # its old row counts again
        self._flags, self._ignored = flags, ignored
        if changed:
            self._uploaded, self._uploading = None, False
            self._tune()
        if flags & wire.AUDIT and self._diary and self._diary.pages:
            self._owed = True
        if asked:
            self._upload()
        if flags & wire.SUM:
            belief.clear(self._others, classes)
            belief.add(self._others, message[-classes:], classes, belief.WHOLE)
            if not ignored:
                belief.subtract(self._others, self._told, classes, self._rows.left[self._told_age])
            belief.normalise(self._others, classes, 16383)
            self._others_age = 0
        elif flags & wire.CLOUD:
            self._hold(self.nodes, GATEWAY, message[-classes:], self._round)

    def belief(self) -> "Any":
        classes = self.classes
        total = belief.zeros(classes)
        belief.scale(total, self._others, classes, self._rows.left[self._others_age])
        if not self._ignored:
            belief.add(total, self._memory.row, classes, belief.WHOLE)
        for k in range(classes):
            total[k] += self._base[k]
        belief.normalise(total, classes, 255)
        return total
