"""Learns how healthy nodes look, so that tally can tell when they do not."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey.data.replay import Replay
from covey.node.policies.base import GATEWAY
from covey.node.policies.tally_diary import Diary
from covey.node.policies.tally_watch import read, surprises

_LIVELY_ROUNDS = 8  # a node that ever repeats a sample for longer may do so in good health
_RESTING_ROUNDS = 3  # samples that last longer on average come from something like a switch
_PAGES_MIN, _CHANGES_MIN = 30, 40
_ASIDE_MIN = 96  # six nats


def frozen_after(replay: Replay) -> list[int]:
    """For each node, the repeats of one sample after which it is frozen, or 0 where repeats are normal."""
    return [_too_long(runs) if runs.max() <= _LIVELY_ROUNDS else 0 for runs in _repeats(replay)]


def stale_after(replay: Replay) -> list[int]:
    """The same for nodes that rest now and then, and so may be healthy. 0 for those that mostly rest."""
    if len(replay.inputs) < 3:  # too few others to yield to
        return []
    return [
        _too_long(runs) if runs.max() > _LIVELY_ROUNDS and runs.mean() <= _RESTING_ROUNDS else 0
        for runs in _repeats(replay)
    ]


def _repeats(replay: Replay) -> Iterator[NDArray[np.intp]]:
    """For each node, how many rounds each sample lasted."""
    for node, inputs in enumerate(replay.inputs):
        inputs = inputs[replay.present[:, node]]
        yield np.diff(np.flatnonzero(np.r_[True, (inputs[1:] != inputs[:-1]).any(axis=1), True]))


def _too_long(runs: NDArray[np.intp]) -> int:
    return 4 * int(runs.max()) + 4 if runs.sum() > 100 else 0


def watch(network: Mapping[str, Any], replay: Replay) -> dict[str, Any]:
    """How surprising each healthy node is to the others, and for how long it can stay so."""
    nodes = network["nodes"]
    near = [node for node in range(nodes) if GATEWAY in network["neighbours"][node]]
    pages = list(_pages(network, replay, near)) if len(near) >= 3 else []
    if len(pages) < _PAGES_MIN:
        return {"watch": 0}
    found = np.array([[surprise for surprise, _ in surprises(page).values()] for page in pages])
    usual = np.maximum(found.mean(axis=0).round().astype(int) + 3, 0)
    accounts = np.cumsum(np.vstack([0 * usual, found - usual]), axis=0)
    # Of any node: one node's worst spell says little about its next.
    worst = int((accounts - np.minimum.accumulate(accounts)).max())
    aside = max(worst + worst // 8, _ASIDE_MIN)
    # Few changes of state show few of the ways in which a healthy node errs.
    few = np.count_nonzero(np.diff(replay.labels[replay.labels >= 0])) < _CHANGES_MIN
    return {
        "watch": 1,
        "usual": np.bincount(near, usual, nodes).astype(int).tolist(),
        "aside": 2 * aside if few else aside,
        "patience": [3 * aside] * nodes,
        "states": min(3 if few else 2, network["classes"] - 1),
    }


def _pages(network: Mapping[str, Any], replay: Replay, nodes: list[int]) -> Iterator[dict[int, list[int]]]:
    """These nodes' pages of their diaries, for each stretch of rounds."""
    diaries = {node: Diary(dict(network)) for node in nodes}
    for number in range(len(replay)):
        for node, diary in diaries.items():
            present = replay.present[number, node]
            diary.note(number, replay.evidence[number, node].tobytes() if present else None)
        if diaries[nodes[0]].pages:
            yield {node: read(diary.pages, network["classes"]) for node, diary in diaries.items()}
            for diary in diaries.values():
                diary.pages = b""
