"""Trains the nodes together, and keeps that if the network then does better on held-out blocks.

Such a node learns what the others miss, so its logits mean something only in tally's sum. Every other
policy keeps the models that were trained alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import log_softmax

from covey.data.replay import changes_of_state
from covey.errors import InputError
from covey.scoring.scores import is_skewed
from covey.training.blocks import FOLDS, fitting_rows, runs
from covey.training.calibration import Calibration
from covey.training.kinds import Examples, Fitted
from covey.training.nodes import NodeTask, Quantised, quantise
from covey.training.scaling import Floats, Inputs, Integers
from covey.training.summed import SUMMED, SummedRecipe, Team

_KEEPS = (0, 0.5, 0.75, 0.9)
_POWERS = np.geomspace(0.1, 1.3, 12)  # a larger one would take the evidence past a byte
# Nodes make up for each other's errors, so their evidence is cut off later than a lone node's.
_EVIDENCE_NATS = 12.0
_SCORED_CELLS_MAX = 400_000


def joins(task: NodeTask) -> bool:
    """A node keeps its own model if the site chose one for it, or if it knows only some classes."""
    return not task.user_model and task.kind is None and len(task.known) == task.classes


@dataclass(frozen=True)
class TeamTask:
    members: Mapping[int, NodeTask]  # the nodes that join, by number
    fixed: Floats  # [T, K]: the held-out log likelihoods of the others, weighted and summed
    prior: Floats
    seed: int

    @property
    def nodes(self) -> list[NodeTask]:
        return list(self.members.values())

    @property
    def labels(self) -> Integers:
        return self.nodes[0].labels

    @cached_property
    def samples(self) -> list[Examples]:
        return [Examples.of(node.features, node.labels, node.scaling) for node in self.nodes]

    def team(self, fold: int) -> Team:
        rows = fitting_rows(self.labels, self.nodes[0].folds, fold)
        inputs: list[Inputs] = [sample.inputs[rows] for sample in self.samples]
        present = np.column_stack([node.present[rows] for node in self.nodes])
        numbers = runs(self.labels, np.zeros(len(self.labels), bool))
        return Team(inputs, present, self.labels[rows], numbers[rows], self.fixed[rows])

    def fit(self, recipe: SummedRecipe, fold: int) -> Sequence[Fitted]:
        return recipe.fit(self.team(fold), np.random.default_rng([self.seed, 0, fold]))


class Candidate(NamedTuple):
    recipe: int  # its place in SUMMED, since a function cannot come back from a worker
    models: list[Sequence[Fitted]]  # for each fold, each node's
    total: Floats  # [T, K]: the held-out sum, before quantising
    loss: float


class Together(NamedTuple):
    recipe: SummedRecipe
    nodes: dict[int, Quantised]  # by number


def validate(task: TeamTask, index: int) -> Candidate | None:
    """None if this site is too large for the recipe."""
    try:
        models = [task.fit(SUMMED[index], fold) for fold in range(FOLDS)]
    except InputError:
        return None
    total = np.zeros(task.fixed.shape)
    for fold, team in enumerate(models):
        for node, sample, model in zip(task.nodes, task.samples, team, strict=True):
            if len(rows := np.flatnonzero(node.present & (node.folds == fold))):
                total[rows] -= Calibration(1, None, _EVIDENCE_NATS).penalties(
                    model.outputs(sample.take(rows)), model.prior
                )
    return Candidate(index, models, total, network_loss(task.fixed + total, task.labels, task.prior))


def network_loss(total: Floats, labels: Integers, prior: Floats) -> float:
    """The log loss of a sum of log likelihoods, with the best memory over rounds that tally could give it."""
    smoothed = (lfilter([1 - keep], [1, -keep], total, axis=0) for keep in _KEEPS)
    return min(_losses(each, labels, prior).min() for each in smoothed)


def _losses(total: Floats, labels: Integers, prior: Floats) -> Floats:
    """For each of `_POWERS`. Classes count as they will in the plan's accuracy."""
    rows = np.flatnonzero(labels >= 0)[:: 1 + total.size // _SCORED_CELLS_MAX]
    total, labels = np.asfortranarray(total[rows], np.float32), labels[rows]  # numpy is slow on short rows
    balanced = is_skewed(labels)
    offsets, weights = (0, 1 / np.bincount(labels)[labels]) if balanced else (np.log(prior), None)
    right = (log_softmax(power * total + offsets, axis=1)[np.arange(len(rows)), labels] for power in _POWERS)
    return -np.array([np.average(each, weights=weights) for each in right])


def choose(task: TeamTask, candidates: Sequence[Candidate | None], apart: Floats) -> Together | None:
    """The best candidate that beats `apart`, the sum of the nodes trained alone, and fits every board."""
    # The first recipe's rivals look better than they are. Sharp models gain because each block lies between
    # training blocks. Lone nodes' weights were fitted on these very blocks, which Akaike's criterion prices.
    states = 1 + changes_of_state(task.labels)
    luck = 1 + states**-0.5
    flattery = max(luck, np.exp(len(task.members) / states))
    to_beat = flattery * network_loss(apart, task.labels, task.prior)

    def handicap(candidate: Candidate) -> float:
        return luck if candidate.recipe else 1

    better = [each for each in candidates if each and each.loss * handicap(each) < to_beat]
    for candidate in sorted(better, key=lambda each: each.loss * handicap(each)):
        power = _POWERS[_losses(task.fixed + candidate.total, task.labels, task.prior).argmin()]
        calibration = Calibration(round(float(power), 4), None, _EVIDENCE_NATS * power)
        recipe = SUMMED[candidate.recipe]
        models = zip(*candidate.models, task.fit(recipe, FOLDS), strict=True)
        try:
            nodes = [
                quantise(node, sample, own, calibration)
                for node, sample, own in zip(task.nodes, task.samples, models, strict=True)
            ]
        except InputError:
            continue
        rounded = np.sum([node.evidence / -16 for node in nodes], axis=0)
        if network_loss(task.fixed + rounded, task.labels, task.prior) * handicap(candidate) < to_beat:
            return Together(recipe, dict(zip(task.members, nodes, strict=True)))
    return None
