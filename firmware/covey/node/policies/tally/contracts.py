"""The shapes of tally's settings, and of what training learns for it. No board imports this."""

from typing import TypedDict

from covey.node.contracts import Curve, SleepPlan


class UsualRows(TypedDict):
    rows: str  # in hex: the node's mean row in each class
    spread: int  # the mean squared deviation of a penalty from that


class Agreements(TypedDict):
    """A node's mean agreement with the others, in 1/1024."""

    healthy: int
    wrong: int


class ConfidenceModel(TypedDict):
    lead: Curve
    without: list[Curve]  # for each node and last the cloud: what is left of a confidence when it is missing
    quiet_rounds: int  # the longest time in which no node was heard
    # These three are by node. A bundle of version 1 has none.
    usual: list[UsualRows]
    agreements: list[Agreements]
    if_wrong: list[Curve]  # of the lead that the others give the verdict
    mismatch_sure: int  # above this, no verdict is sure
    mismatch_usual: int  # what most classes have beyond this is drift
    mismatch_max: int | None  # above this, "unknown". None if the site cannot tell, and ignores the mismatch.


class TallySettings(TypedDict, total=False):
    listen: bool
    bits: int
    passes: int
    gain: int
    keep: int
    cap: int
    fade: int
    prior: int
    threshold: int
    trust: int
    confidence: int
    doubt: int
    every: int
    move: int
    smooth: int
    cloud_gain: int
    cloud_fade: int
    unknown: int
    frozen_after: list[list[int]]  # by node and class, as `own_row.Stillness` reads it
    confidence_model: ConfidenceModel | None
    sleep: list[SleepPlan]  # only in a sleeping site
