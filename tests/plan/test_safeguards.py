from dataclasses import replace

import numpy as np
import pytest

from covey.data.scores import calibration_error
from covey.node.policies.base import UNKNOWN
from covey.plan import plan, safeguards
from covey.plan.confidence import learn_confidence
from covey.plan.trials import Trials
from covey.sim.rounds import play
from tests.policies.made_up import scripted, using


def test_nodes_that_each_see_another_class_give_unknown_though_training_never_did():
    labels = np.arange(600) // 30 % 6
    # Each node has its own idea of which classes are alike.
    likeness = np.random.default_rng(0).integers(40, 97, (6, 5, 6)) * (1 - np.eye(6, dtype=int))[:, None]
    network, replay = scripted(likeness[labels], labels)
    trials = Trials(using(network), replay, lambda count: None)
    settings = trials.complete("tally", keep=0, fade=0, trust=0, confidence=1025, gain=1024)
    network = using(network, **settings | learn_confidence(trials, settings))
    familiar = play(network, replay)
    assert familiar.accuracy(replay.labels) == 1
    assert calibration_error(familiar.verdicts, familiar.confidence, replay.labels) < 0.05

    split = scripted(np.tile(96 * (np.arange(6) != np.c_[[0, 0, 1, 2, 3]]), (10, 1, 1)))[1]
    assert (play(using(network, **settings), split).confidence > 1000).all()
    assert (play(network, split).verdicts == UNKNOWN).all()


def test_a_stale_node_yields_to_others_but_still_counts_and_is_not_accused():
    network, replay = scripted([[[0, 96], [40, 0]]] * 20 + [[[0, 96], [0, 0]]] * 10)
    played = play(using(network, keep=0, fade=0, trust=0, threshold=51, stale=[10, 0]), replay)
    assert played.verdicts.tolist() == [0] * 10 + [1] * 10 + [0] * 10
    assert not played.suspects.any()


def test_a_lively_node_freezes_a_resting_one_goes_stale_and_a_switch_does_neither():
    lively = np.arange(200) % 100
    inputs = [lively, np.maximum(lively, 19), lively // 50]
    replay = replace(scripted(np.zeros((200, 3, 2)))[1], inputs=[np.int8(each)[:, None] for each in inputs])
    assert safeguards.frozen_after(replay) == [8, 0, 0]
    assert safeguards.stale_after(replay) == [0, 84, 0]


def sensed(labels, drift=0):
    """Four nodes of ten inputs. Each takes class 4, which is never trained, for class 0."""
    centres = np.random.default_rng(0).uniform(-60, 60, (5, 4, 10))
    random = np.random.default_rng(len(labels))
    inputs = np.clip(centres[labels] + random.normal(drift, 12, (len(labels), 4, 10)), -128, 127)
    evidence = 80 * (np.arange(4) != np.c_[labels % 4])[:, None].repeat(4, axis=1)
    network, replay = scripted(evidence + (evidence > 0) * random.integers(0, 16, evidence.shape), labels)
    return network | {"inputs": [10] * 4}, replace(replay, inputs=list(np.int8(inputs).swapaxes(0, 1)))


@pytest.fixture(scope="module")
def planned():
    network, held_out = sensed(np.arange(800) // 40 % 4)
    return using(network, **plan(using(network), held_out, policies=["tally"]).policies["tally"])


def test_a_state_unlike_any_trained_one_is_unknown_though_every_node_takes_it_for_the_same(planned):
    labels = np.repeat([1, 2, 3, 4, 2, 0], 100)
    verdicts = play(planned, sensed(labels)[1]).verdicts
    assert (verdicts[labels == 4] == UNKNOWN).mean() > 0.8
    assert (verdicts == labels)[labels < 4].mean() > 0.94


def test_drift_of_every_input_is_not_for_long_taken_for_untrained_states(planned):
    labels = np.arange(800) // 40 % 4
    played = play(planned, sensed(labels, drift=30)[1])
    assert (played.verdicts[:80] == UNKNOWN).mean() > 0.5
    assert (played.verdicts == labels)[100:].mean() > 0.95
    assert not played.suspects.any()
