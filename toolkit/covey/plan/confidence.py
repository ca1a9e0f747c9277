"""Learns how right verdicts look, against wrong ones and against states that no node was trained on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from covey.data.replay import UNLABELLED, Replay
from covey.data.scores import calibration_error
from covey.node.belief import CERTAIN, WHOLE
from covey.node.policies.base import UNKNOWN
from covey.plan.calibration import knots
from covey.plan.familiar import familiar
from covey.plan.one_shot import is_drawn_afresh
from covey.plan.trials import Settings, Trials
from covey.sim import rounds
from covey.training.blocks import assign_folds

# Rounds in an untrained state, for each ordinary one. The plan allows for as many as `_ERROR_MAX` lets it.
_NOVEL_SHARES = (0.2, 0.15, 0.11, 0.08, 0.06, 0.04, 0.02, 0.01)
_ERROR_MAX = 0.04  # of calibration, on rounds that hold no such state
# Saying "unknown" may lose this much accuracy, if it catches so many times as large a share of novel rounds.
_LOSS_MAX = 0.005
_CAUGHT_PER_LOSS = 50
_CONFLICT_MAX = 4096
# Curves that publish a sign itself, offset so that it is never negative.
_OFFSET = 12_000
_ITSELF = [[-_OFFSET, 0], [_OFFSET, 2 * _OFFSET]]
_BARE = {"calibration": _ITSELF, "conflict": 0, "trained": [], "unknown": 0}


@dataclass(frozen=True)
class _Signs:
    """What the gateway knew of each verdict, and whether it was right."""

    lead: NDArray[np.int_]
    conflict: NDArray[np.int_]
    calm: NDArray[np.int_]  # the sum of the nodes' qualms, negated
    right: NDArray[np.bool_]


def learn_confidence(trials: Trials, settings: Settings) -> dict[str, Any]:
    """The settings that calibrate the published confidence, and say when the verdict is "unknown"."""
    network = trials.network
    qualms = bool(settings["qualm"] and settings["familiar"] and settings["listen"])
    parts = list(_held_out(network, settings, trials.replay, trials.answers(settings)))
    known = [_signs(network, *part) for part in parts]
    count = sum(part.shape[1] for part in known)
    if not count:
        return _BARE | {"calibration": []}
    novel = []
    if network["classes"] > 2:  # else one class is left, and nothing to disagree about
        novel = [_signs(network, own, *_struck(network, replay, table)) for own, replay, table in parts]
    lead, conflict, calm, right = np.hstack(known + novel)
    ordinary = np.arange(len(right)) < count
    signs = _Signs(lead, conflict, calm, ordinary & (right > 0))
    loss_max = 0 if is_drawn_afresh(trials.replay) else _LOSS_MAX  # one weak round is no untrained state
    for share in _NOVEL_SHARES:
        learnt, error = _fit(signs, ordinary, share, qualms and bool(novel), loss_max)
        if error <= _ERROR_MAX:
            break
    return learnt


def _fit(
    signs: _Signs, ordinary: NDArray[np.bool_], share: float, qualms: bool, loss_max: float
) -> tuple[dict[str, Any], float]:
    """The settings for this share of novel rounds, and their calibration error without any."""
    right, weights = signs.right, np.where(ordinary, 1, share)
    trained = knots(signs.calm, ordinary, weights) if qualms else []
    rows = ordinary | (not qualms)  # qualms tell of novel rounds far better than rows do
    conflict = 0
    if 0 < right[rows].mean() < 1:
        both = np.c_[signs.lead, signs.conflict][rows] / 16
        for_lead, for_conflict = LogisticRegression().fit(both, right[rows], weights[rows]).coef_[0]
        conflict = int(np.clip(-WHOLE * for_conflict / max(for_lead, 1e-6), 0, _CONFLICT_MAX))
    score = signs.lead - (signs.conflict * conflict >> 8)
    calibration = knots(score[rows], right[rows], weights[rows])
    published = np.interp(score, *np.transpose(calibration)).astype(int)
    if trained:
        published = published * np.interp(signs.calm, *np.transpose(trained)).astype(int) // CERTAIN
    lost = np.cumsum(np.bincount(published, right, minlength=CERTAIN + 1)) / ordinary.sum()
    caught = np.cumsum(np.bincount(published, ~ordinary, minlength=CERTAIN + 1)) / max(1, (~ordinary).sum())
    affordable = np.flatnonzero(lost <= np.minimum(caught / _CAUGHT_PER_LOSS, loss_max))
    unknown = min(int(affordable.max(initial=-1)) + 1, CERTAIN // 2)
    verdicts = np.where(published < unknown, UNKNOWN, right)[ordinary]
    error = calibration_error(verdicts, published[ordinary], np.ones_like(verdicts))
    return {"conflict": conflict, "calibration": calibration, "trained": trained, "unknown": unknown}, error


def _held_out(
    network: Mapping[str, Any], settings: Settings, replay: Replay, answers: NDArray[np.uint8] | None
) -> Iterator[tuple[Settings, Replay, NDArray[np.uint8] | None]]:
    """The rounds in parts. Nodes that remember inputs would know their own rounds too well."""
    if not any(len(table) > 2 * network["classes"] for table in settings["familiar"]):
        yield settings, replay, answers
        return
    folds = assign_folds(replay.labels, replay.gaps)
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        tables = familiar(network, replay.take(np.flatnonzero(folds != fold)))
        yield settings | {"familiar": tables}, replay.take(rows), None if answers is None else answers[rows]


def _signs(
    network: Mapping[str, Any], settings: Settings, replay: Replay, answers: NDArray[np.uint8] | None
) -> NDArray[np.int_]:
    """The fields of `_Signs` [4, verdicts]."""
    views = [_BARE, _BARE | {"conflict": WHOLE}]
    # With `move`, nodes hear the cloud's verdict a round late, so quick changes of state alone raise qualms.
    if settings["qualm"] and not settings["move"]:
        views.append(_BARE | {"calibration": [[0, CERTAIN]], "trained": _ITSELF})
    played = rounds.play_each(network, replay, [(settings | view, answers) for view in views])
    lead, less, *calm = (each.confidence.astype(int) - _OFFSET for each in played)
    verdicts = played[0].verdicts
    signs = np.stack([lead, lead - less, calm[0] if calm else 0 * lead, verdicts == replay.labels])
    return signs[:, (replay.labels != UNLABELLED) & (verdicts >= 0)]


def _struck(
    network: Mapping[str, Any], replay: Replay, answers: NDArray[np.uint8] | None
) -> tuple[Replay, NDArray[np.uint8] | None]:
    """The same rounds as if no model had been trained on each one's true class."""
    classes = np.arange(network["classes"])
    true = classes == replay.labels[:, None]

    def without(penalties: NDArray[np.uint8], known: NDArray[np.bool_]) -> NDArray[np.uint8]:
        others = np.where(true | ~known, 255, penalties)
        return np.where(true, 255, others - others.min(axis=1, keepdims=True)).astype(np.uint8) * known

    nodes = [without(replay.evidence[:, i], np.isin(classes, own)) for i, own in enumerate(network["known"])]
    answers = None if answers is None else without(answers, classes >= 0)
    return replace(replay, evidence=np.stack(nodes, axis=1)), answers
