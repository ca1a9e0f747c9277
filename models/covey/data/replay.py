"""Rounds whose evidence was computed once, for the planner and the simulator to replay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1
UNSEEN_CLASS = -2

# (round indexes [R], each node's inputs [R, n], which nodes' inputs count [R, N]) -> penalties [R, K].
# The indexes let held-out rounds meet a joint model that was not fitted on them.
JointModel = Callable[[NDArray[np.intp], Sequence[NDArray[np.int8]], NDArray[np.bool_]], NDArray[np.uint8]]


@dataclass(frozen=True)
class Replay:
    """T rounds in time order, for N nodes and K classes."""

    labels: NDArray[np.int16]  # [T]: a class, UNLABELLED (not scored) or UNSEEN_CLASS (always missed)
    present: NDArray[np.bool_]  # [T, N]
    inputs: Sequence[NDArray[np.int8]]  # for each node, [T, n]
    evidence: NDArray[np.uint8]  # [T, N, K], as `covey.node.policies.base` defines it
    gaps: NDArray[np.bool_]  # [T]: time jumps before this round, so beliefs start afresh
    joint: JointModel

    def __len__(self) -> int:
        return len(self.labels)

    def head(self, rounds: int) -> "Replay":
        inputs = [node[:rounds] for node in self.inputs]
        return Replay(
            self.labels[:rounds],
            self.present[:rounds],
            inputs,
            self.evidence[:rounds],
            self.gaps[:rounds],
            self.joint,
        )

    def take(self, rows: NDArray[np.intp]) -> "Replay":
        """Some rounds, in order. Leaving rounds out makes a gap."""
        return Replay(
            self.labels[rows],
            self.present[rows],
            [inputs[rows] for inputs in self.inputs],
            self.evidence[rows],
            self.gaps[rows] | (np.diff(rows, prepend=rows[:1] - 1) != 1),
            lambda chosen, inputs, present: self.joint(rows[chosen], inputs, present),
        )
