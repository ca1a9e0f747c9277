"""Tally's turns and messages.

A node's message in a pass is a list of entries:

    flags, row, qualm, pages   its own row, unless it ABSTAINS. Bits 2 to 5 count the pages of its diary.
    0x80 + origin, age, row    a row that it passes on, `age` rounds after its origin sent it

A row holds only the classes that its origin knows, in a byte or half a byte each. The qualm is one byte, sent
if that setting is on. A sample is the bare inputs. The gateway sends flags, then a bit per node if IGNORED is
set, then K bytes if SUM or CLOUD is. A cloud's row without a 0 says that the cloud is gone.
"""

from covey.node.compat import const, micropython, ptr8
from covey.node.policies import ranges
from covey.node.policies.base import ANSWER, GATEWAY, PEERS, REPLY, SAMPLES
from covey.node.policies.tally_diary import shape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The steps of a round. Each is followed by the gateway's reply, which has the next number.
FIRST_PASS = const(0)
SECOND_PASS = const(2)
LAST_PASS = const(4)
UPLOAD = const(6)
UPLOAD_AGAIN = const(8)

# A node's flags.
REPEATED = const(1)
ABSTAINS = const(2)
PAGES_SHIFT = const(2)
STALE = const(64)
RELAYED = const(0x80)

NO_QUALM = b"\x80"  # a qualm counts up or down from here

# The gateway's flags.
SUM = const(1)  # of every row, where all nodes hear the gateway
CLOUD = const(2)  # the cloud's row alone, to be passed on, where they do not
ASK = const(4)  # upload in this round
NO_CLOUD = const(8)
LOSSY = const(16)
IGNORED = const(32)
AUDIT = const(64)  # send the pages of your diary now

# What half a byte can say: fine steps near the best class, where they decide the verdict.
_LEVELS = bytes((0, 3, 6, 10, 15, 21, 28, 36, 48, 62, 78, 96, 128, 160, 200, 255))


def offloads(settings: "dict[str, Any]") -> bool:
    return bool(settings["doubt"] or settings["shift"] or settings["every"] or settings["move"])


def is_star(network: "dict[str, Any]") -> bool:
    return all(GATEWAY in near for near in network["neighbours"])


def relayed_rows(network: "dict[str, Any]", settings: "dict[str, Any]") -> int:
    """How many rows of others a frame has room for."""
    everyone = all(len(near) == network["nodes"] for near in network["neighbours"])
    return 0 if (everyone and is_star(network)) or not settings["listen"] else settings["rows"] - 1


def steps(settings: "dict[str, Any]") -> bytes:
    """The step that each turn holds. Fewer than three `passes` make a round shorter, and a repeat later."""
    passes = settings["passes"]
    listed = (0, 1, 2, 3, 4, 5) if passes >= 3 else (0, 1, 2, 3) if passes == 2 else (2, 3)
    return bytes(listed) + bytes(() if not offloads(settings) else (6, 7, 8, 9) if passes >= 3 else (6, 9))


def turns(network: "dict[str, Any]", settings: "dict[str, Any]") -> "list[tuple[int, int]]":
    ranges.check(settings)
    classes = network["classes"]
    relayed = relayed_rows(network, settings)
    width = classes if relayed else max(len(known) for known in network["known"])
    row = (width * settings["bits"] + 7) >> 3
    page, pages, _ = shape(network)
    spoken = (
        1 + row + bool(settings["qualm"]) + relayed * (2 + row) + (page * pages if settings["watch"] else 0)
    )
    reply = 1 + ((network["nodes"] + 7) >> 3) + (classes if settings["listen"] else 0)
    sample = max([0] + [width for width in network["inputs"] if width <= settings["largest"]])
    every_step = [(PEERS, spoken), (REPLY, reply)] * 3
    every_step += [(SAMPLES, sample), (REPLY, reply), (SAMPLES, sample), (ANSWER, reply)]
    return [every_step[step] for step in steps(settings)]


class Codec:
    def __init__(self, network: "dict[str, Any]", settings: "dict[str, Any]") -> None:
        self._classes = network["classes"]
        whole = bytes(range(self._classes))
        self._known = [whole if len(own) == len(whole) else bytes(own) for own in network["known"]]
        self._known.append(whole)  # the cloud comes last
        self._page = shape(network)[0]
        self._codes = bytearray(256 if settings["bits"] == 4 else 0)  # for each penalty, its half byte
        self._qualm = 1 if settings["qualm"] else 0
        # For each penalty, what a receiver will read.
        self.rounded = bytearray(range(256))
        if self._codes:
            level = 0
            for penalty in range(256):
                if level < 15 and 2 * penalty > _LEVELS[level] + _LEVELS[level + 1]:
                    level += 1
                self._codes[penalty], self.rounded[penalty] = level, _LEVELS[level]

    def pack(self, origin: int, row: "Any") -> bytes:
        known = self._known[origin]
        packed = bytearray(self._width(known))
        _pack(packed, row, known, self._codes)
        return bytes(packed)

    def _width(self, known: bytes) -> int:
        return (len(known) + 1) >> 1 if self._codes else len(known)

    def entries(self, sender: int, message: bytes) -> "list[tuple[int, int, int, bytearray, bytes]]":
        """Each entry's origin, flags, age, row and the rest, as far as the message is well formed."""
        found = []
        at = 0
        while at < len(message):
            origin, flags, age = sender, message[at], 0
            if flags & RELAYED:
                at += 1
                origin, flags = flags - RELAYED, RELAYED
                if at == len(message) or origin >= len(self._known):
                    break
                age = message[at]
            at += 1
            known = b"" if flags & ABSTAINS else self._known[origin]
            end = at + self._width(known)
            after = end if flags & RELAYED else end + self._qualm + self._page * (flags >> PAGES_SHIFT & 15)
            if after > len(message):
                break
            row = bytearray(self._classes)
            _unpack(row, message, at, known, _LEVELS if self._codes else b"")
            found.append((origin, flags, age, row, message[end:after]))
            at = after
        return found


@micropython.viper
def _pack(packed, row, known, codes):
    out = ptr8(packed)
    penalties = ptr8(row)
    classes = ptr8(known)
    halves = ptr8(codes)
    halved = int(len(codes))
    for i in range(int(len(known))):
        if halved:
            out[i >> 1] = out[i >> 1] | (halves[penalties[classes[i]]] << (4 * (i & 1)))
        else:
            out[i] = penalties[classes[i]]


@micropython.viper
def _unpack(row, message, at: int, known, levels):
    out = ptr8(row)
    packed = ptr8(message)
    classes = ptr8(known)
    penalties = ptr8(levels)
    halved = int(len(levels))
    for i in range(int(len(known))):
        if halved:
            out[classes[i]] = penalties[(packed[at + (i >> 1)] >> (4 * (i & 1))) & 15]
        else:
            out[classes[i]] = packed[at + i]
