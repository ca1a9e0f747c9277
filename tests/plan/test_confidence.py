"""Planned sites meet what training never showed: untrained states, drift, and broken or missing nodes."""

from dataclasses import replace

import numpy as np
import pytest

from covey.node.policies.base import GATEWAY, UNKNOWN
from covey.plan.confidence import learn_confidence
from covey.plan.stillness import frozen_after
from covey.plan.trials import Trials
from covey.scoring.scores import calibration_error
from covey.sim import faults
from covey.sim.rounds import SUSPECT, play
from covey.sim.scenarios import gaussian, penalties
from tests.policies.made_up import scripted, sensed, using

STATES = np.arange(800) // 20 % 4
SURE = 0.9 * 1024


def with_confidence(network, held_out, **settings):
    trials = Trials(using(network), held_out, lambda count: None)
    settings = trials.complete("tally", **settings)
    return using(network, **settings | learn_confidence(trials, settings))


def error(played, replay):
    return calibration_error(played.verdicts, played.confidence, replay.labels)


def test_nodes_that_each_see_another_class_give_unknown_though_training_never_did():
    labels = np.arange(600) // 15 % 6
    # Each node has its own idea of which classes are alike.
    likeness = np.random.default_rng(0).integers(40, 97, (6, 5, 6)) * (1 - np.eye(6, dtype=int))[:, None]
    network, replay = scripted(likeness[labels], labels)
    settings = {"keep": 0, "fade": 0, "trust": 0, "gain": 1024}
    network = with_confidence(network, replay, **settings)
    familiar = play(network, replay)
    assert familiar.accuracy(replay.labels) == 1
    assert error(familiar, replay) < 0.05

    split = scripted(np.tile(96 * (np.arange(6) != np.c_[[0, 0, 1, 2, 3]]), (10, 1, 1)))[1]
    assert (play(using(network, **settings), split).confidence > 1000).all()
    assert (play(network, split).verdicts == UNKNOWN).all()


def test_without_the_cloud_confidence_falls_with_the_accuracy():
    def overconfident(seed):
        network, replay = gaussian(3, 3, 3.0, rounds=800, seed=seed)
        noise = np.random.default_rng(seed).normal(0, 4, replay.evidence.shape)
        return network, replace(replay, evidence=penalties(replay.evidence / -64 + noise))

    network = with_confidence(*overconfident(0), keep=0, fade=0, every=1, cloud_gain=4096)
    _, replay = overconfident(1)
    whole, alone = play(network, replay), play(network, replay, cloud=False)
    assert alone.accuracy(replay.labels) < whole.accuracy(replay.labels) - 0.2
    assert error(alone, replay) < 0.08


@pytest.fixture(scope="module", params=["listening", "sleeping"])
def planned(request):
    network, held_out = sensed(STATES)
    settings = {"keep": 0, "gain": 256, "frozen_after": frozen_after(network, held_out)}
    if request.param == "sleeping":
        turns = [{"kind": "deep", "period": 2, "phase": node % 2, "wakes_on": []} for node in range(4)]
        settings |= {"listen": False, "sleep": [each | {"via": GATEWAY} for each in turns]}
    return with_confidence(network, held_out, **settings)


def healthy(rounds):
    return sensed(np.arange(rounds) // 40 % 4, seed=1)[1]


def test_a_healthy_site_is_calibrated_and_names_nobody(planned):
    replay = healthy(600)
    played = play(planned, replay)
    assert played.accuracy(replay.labels) > 0.95
    assert error(played, replay) < 0.05
    assert not played.suspects.any()


def test_a_state_whose_rows_are_like_no_trained_ones_is_unknown(planned):
    labels = np.repeat([1, 2, 3, 4, 2, 0], 100)
    played = play(planned, sensed(labels, seed=1)[1])
    assert (played.confidence[labels == 4] < SURE).all()
    # Sleeping nodes' rows lag each change of state, so training sets their limit further out.
    assert (played.verdicts[labels == 4] == UNKNOWN).mean() > (0.1 if "sleep" in planned["policy"] else 0.8)
    # A node that agrees with the next verdict may keep its odd row until its heartbeat.
    assert np.delete(played.verdicts == labels, np.s_[300 : 400 + planned["heartbeat"]]).mean() > 0.97
    assert not played.suspects.any()


def test_rows_that_have_changed_in_every_class_are_not_for_long_taken_for_untrained_states(planned):
    replay = healthy(600)
    played = play(planned, replace(replay, evidence=replay.evidence // 3))
    assert "sleep" in planned["policy"] or (played.verdicts[:80] == UNKNOWN).mean() > 0.5
    assert (played.verdicts == replay.labels)[160:].mean() > 0.9
    assert not played.suspects.any()


def test_a_node_that_has_drifted_towards_one_class_is_not_named(planned):
    replay = healthy(800)
    replay.evidence[:, 1] = replay.evidence[np.resize(np.flatnonzero(replay.labels == 0), 800), 1]
    assert not play(planned, replay).suspects.any()


def test_one_wrong_node_is_named_until_it_mends_and_the_verdicts_stay(planned):
    replay = healthy(1400)
    # It senses another class, chosen so that the rows which it gets to send conflict in every state.
    ahead = 80 if "sleep" in planned["policy"] else 40
    replay.evidence[40:800, 1] = replay.evidence[40 + ahead : 800 + ahead, 1]
    played = play(planned, replay, trace=True)
    named = played.actions & SUSPECT > 0
    assert named[700:800, 1].all()
    assert not named[1300:].any()
    assert not np.delete(named, 1, axis=1).any()
    assert (played.verdicts[160:] == UNKNOWN).mean() < 0.05
    assert played.accuracy(replay.labels) > 0.9


def test_a_wrong_node_that_outweighs_the_rest_is_not_believed():
    def loud(labels, seed):
        network, replay = sensed(labels, seed=seed)
        return network, replace(replay, evidence=replay.evidence // np.uint8([1, 6, 6, 6])[:, None])

    network = with_confidence(*loud(STATES, 0), keep=0, gain=256, threshold=102, trust=0)
    replay = loud(np.arange(600) // 40 % 4, 1)[1]
    spoilt = faults.misled(replay, 0)
    played = play(network, spoilt)
    assert played.accuracy(replay.labels) < 0.3
    assert np.median(play(using(network, keep=0, gain=256), spoilt).confidence) > 800
    assert np.median(played.confidence[200:]) < 200


def test_a_frozen_node_is_named_and_costs_little_more_than_its_absence(planned):
    replay = healthy(400)
    played = play(planned, faults.frozen(replay, 3, 100), trace=True)
    named = played.actions & SUSPECT > 0
    assert named[230 if "sleep" in planned["policy"] else 130 :, 3].all()
    assert not named[:100].any()
    assert not named[:, :3].any()
    absent = play(planned, faults.absent(replay, 3, 100))
    assert played.accuracy(replay.labels) > absent.accuracy(replay.labels) - 0.03


def test_one_dead_node_leaves_a_clear_verdict(planned):
    replay = faults.absent(healthy(600), 2)
    played = play(planned, replay)
    assert played.accuracy(replay.labels) > 0.9
    assert error(played, replay) < 0.05
