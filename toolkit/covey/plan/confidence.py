"""Learns tally's confidence. Training rows hold no faults, so they are played into the held-out rounds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covey.data.replay import UNLABELLED, Replay, changes_of_state
from covey.decide.curves import calibrated
from covey.decide.tally.confidence import UNSURE
from covey.decide.tally.usual import ONE_NODES_MISMATCH
from covey.jobs.signals import HEAD, NO_ROW
from covey.node.contracts import Curve
from covey.node.policies.base import UNKNOWN
from covey.node.policies.tally.contracts import Agreements, ConfidenceModel, UsualRows
from covey.node.policies.tally.settings import offloads
from covey.plan.calibration import knots
from covey.plan.excerpt import excerpt
from covey.plan.settings import PolicySettings, running
from covey.plan.trials import Trials, answers
from covey.sim import faults
from covey.sim.rounds import blobs_of
from covey.toolchain import worker

# Each kind of fault is played for as long as this many replays, which the nodes share.
_FAULTY_REPLAYS, _FAULTY_ROUNDS_MIN = 3, 750
_SPREAD_MIN = 16  # a quarter of a nat, squared
_USUAL_SHARE = 0.9  # of the right verdicts
# An untrained state is twice as far from the usual rows as this share of the right verdicts.
_RIGHT_SHARE, _MARGIN = 0.995, 2
# The mean confidence, in 1/1024, that is given up so as not to be sure of untrained states.
_UNSURE_PRICE = 16
_CHANGES_MIN = 30  # of state. Fewer show too few of the ways in which right verdicts can look.


class _Signals(NamedTuple):
    """For each round, as `covey.jobs.signals` lists them."""

    scored: NDArray[np.bool_]  # it has a label and a verdict
    right: NDArray[np.bool_]
    age_rounds: NDArray[np.int16]
    lead: NDArray[np.int16]
    mismatch: NDArray[np.int16]
    agreements: NDArray[np.int16]

    def curve(self, score: NDArray[np.integer]) -> Curve:
        return knots(score[self.scored], self.right[self.scored])

    def agreement(self, node: int) -> int:
        reviewed = self.agreements[self.agreements[:, node] != NO_ROW, node]
        return int(reviewed.sum()) // max(len(reviewed), 1)


def learn_confidence(trials: Trials, settings: PolicySettings) -> PolicySettings:
    """The settings that calibrate the published confidence, and say when the verdict is "unknown"."""
    replay, nodes = trials.replay, range(trials.network["nodes"])
    player = _Player(trials, settings | {"confidence_model": None})
    usual = [_usual_rows(rows, replay.labels) for rows in player.rows().swapaxes(0, 1)]
    ordinary = player.signals(replay, usual)
    if not ordinary.right.any():
        return {"confidence_model": None}
    lead = ordinary.curve(ordinary.lead)
    rounds = max(_FAULTY_REPLAYS * len(replay) // len(nodes), _FAULTY_ROUNDS_MIN)
    part = excerpt(replay, rounds)
    missing = [player.signals(faults.absent(part, node)) for node in nodes]
    missing.append(player.signals(replay, cloud=False) if offloads(settings) else ordinary)
    wrong = [player.signals(excerpt(faults.confused(replay, node), rounds), usual, node) for node in nodes]
    model = ConfidenceModel(
        lead=lead,
        without=[_without(lead, each) for each in missing],
        quiet_rounds=int(ordinary.age_rounds.max()),
        usual=usual,
        agreements=[
            Agreements(healthy=ordinary.agreement(node), wrong=wrong[node].agreement(node)) for node in nodes
        ],
        if_wrong=[each.curve(each.lead) for each in wrong],
        mismatch_sure=_sure_up_to(lead, ordinary),
        mismatch_usual=int(np.quantile(ordinary.mismatch[ordinary.right], _USUAL_SHARE)),
        mismatch_max=None,
    )
    # With two classes a row is one number, and says no more than the lead does.
    if trials.network["classes"] > 2 and changes_of_state(replay.labels) >= _CHANGES_MIN:
        most = _MARGIN * np.quantile(ordinary.mismatch[ordinary.right], _RIGHT_SHARE)
        model["mismatch_max"] = max(int(most), ONE_NODES_MISMATCH)
    return {"confidence_model": model}


class _Player:
    def __init__(self, trials: Trials, settings: PolicySettings) -> None:
        self._trials, self._settings = trials, settings
        self._network = running(trials.network, settings)

    def rows(self) -> NDArray[np.int16]:
        """The rows [T, N, K] that the gateway holds when nothing is wrong."""
        record = self._play("rows", self._network, self._trials.replay, True)
        rows = np.where(record[:, :1] == UNKNOWN, NO_ROW, record[:, 2:])
        return rows.reshape(len(record), self._network["nodes"], -1)

    def signals(
        self, replay: Replay, usual: Sequence[UsualRows] = (), without: int | None = None, cloud: bool = True
    ) -> _Signals:
        arguments = {"network": self._network, "usual": usual, "without": without}
        record = self._play("signals", arguments, replay, cloud)
        verdicts, age_rounds, lead, mismatch = record[:, :HEAD].T
        named = verdicts != UNKNOWN
        scored, agreements = named & (replay.labels != UNLABELLED), record[named, HEAD:]
        return _Signals(scored, scored & (verdicts == replay.labels), age_rounds, lead, mismatch, agreements)

    def _play(self, job: str, arguments: object, replay: Replay, cloud: bool) -> NDArray[np.int16]:
        blobs = blobs_of(replay, self._network["policy"])
        if cloud and (table := answers(self._trials.network, self._settings, replay)) is not None:
            blobs["answers"] = table.tobytes()
        record = worker.call(f"covey.jobs.signals:{job}", arguments, blobs, 4 * replay.evidence.size)
        return np.frombuffer(record, np.int16).reshape(len(replay), -1)


def _usual_rows(rows: NDArray[np.int16], labels: NDArray[np.int16]) -> UsualRows:
    """From one node's rows [T, K]. In a class that it was never heard in, it is taken to say nothing."""
    heard = (rows[:, 0] != NO_ROW) & (labels >= 0)
    rows, of_class = rows[heard], np.eye(rows.shape[1])[labels[heard]]
    means = of_class.T @ rows / np.maximum(of_class.sum(axis=0), 1)[:, None]
    spread = (rows - of_class @ means).var(axis=1).sum() / max(len(rows), 1)
    return UsualRows(rows=means.round().astype(np.uint8).tobytes().hex(), spread=round(spread) + _SPREAD_MIN)


def _sure_up_to(lead: Curve, ordinary: _Signals) -> int:
    """The least mismatch above which verdicts can be made unsure at that price. Half are always spared."""
    mismatch, leads = ordinary.mismatch[ordinary.scored], ordinary.lead[ordinary.scored]
    order = np.argsort(mismatch, kind="stable")[::-1]
    given_up = np.maximum(np.interp(leads[order], *np.transpose(lead)) - UNSURE, 0).cumsum()
    unsure = int(np.searchsorted(given_up, _UNSURE_PRICE * len(order)))
    return int(mismatch[order[min(unsure, len(order) // 2)]])


def _without(lead: Curve, missing: _Signals) -> Curve:
    """From the confidence with every origin to that without one."""
    leads, index = np.unique(missing.lead, return_inverse=True)
    return missing.curve(np.array([calibrated(lead, int(each)) for each in leads])[index])
