"""Broken nodes, states that no node was trained on, and what tally spends on noticing them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from covey.node.jobs import rounds as job
from covey.node.policies.tally_qualm import Qualm
from covey.plan import safeguards
from covey.plan.familiar import familiar
from covey.reproduce.scenarios import gaussian
from covey.sim import rounds
from covey.sim.rounds import SPOKE, SUSPECT, play
from tests.policies import faults
from tests.policies.made_up import in_a_line, scripted, using

HOLDING = {"keep": 0, "fade": 256, "trust": 255}
WATCHING = {"watch": 1, "usual": [0] * 5, "aside": 100, "patience": [300] * 5, "states": 2}
QUALMS = {"qualm": 40, "familiar": ["7f7f7f"] * 5}


def sure_of(label, by=96):
    return [0 if k == label else by for k in range(3)]


def led_by_one(truths, claims):
    """Node 0 is ten times as loud as the others, so their word alone never changes the verdict."""
    evidence = [[sure_of(claim)] + [sure_of(truth)] * 4 for truth, claim in zip(truths, claims, strict=True)]
    network, replay = scripted(evidence, truths)
    return network | {"weights": [256] + [25] * 4}, replay


@pytest.mark.parametrize("listen", [True, False])
@pytest.mark.parametrize("fault", [faults.frozen, faults.wrong])
def test_a_bad_node_is_named_and_costs_little_more_than_its_absence(fault, listen):
    network, held_out = gaussian(5, 4, 3.0, change=0.05, rounds=1000, seed=1)
    replay = gaussian(5, 4, 3.0, change=0.05, rounds=2000, seed=2).replay
    learnt = safeguards.watch(network, held_out) | {"frozen": safeguards.frozen_after(held_out)}
    network = using(network, keep=64, fade=256, trust=32, listen=listen, **learnt)
    played = play(network, fault(replay, 3, 300), trace=True)
    named = played.actions & SUSPECT > 0
    assert named[500:, 3].all()
    assert not named[:300].any()
    assert not np.delete(named, 3, axis=1).any()
    (absent,) = rounds.play_each(network, faults.absent(replay, 3, 300), [(network["policy"], None)])
    assert played.accuracy(replay.labels) > absent.accuracy(replay.labels) - 0.03


def test_a_suspect_stays_one_across_gaps_and_is_cleared_when_it_mends():
    network, healthy = gaussian(5, 4, 3.0, change=0.05, rounds=1000)
    spoilt = faults.wrong(healthy, 1, 0)
    spoilt.evidence[400:] = healthy.evidence[400:]
    spoilt = replace(spoilt, gaps=np.arange(1000) % 130 == 129)
    played = play(using(network, **safeguards.watch(network, healthy)), spoilt, trace=True)
    assert (played.actions[200:400, 1] & SUSPECT).all()
    assert not played.suspects[800:].any()


def test_a_node_wrong_in_one_state_is_left_out_and_named_only_once_it_is_wrong_in_another():
    network, replay = led_by_one([0] * 300 + [1] * 300, [2] * 600)
    played = play(using(network, **HOLDING | WATCHING), replay, trace=True)
    assert (played.verdicts[:50] == 2).all()
    assert (played.verdicts[100:300] == 0).all()
    assert not played.suspects[:300].any()
    assert (played.actions[400:] & SUSPECT > 0).tolist() == [[True] + [False] * 4] * 200


def test_qualms_bring_the_diaries_in_long_before_the_heartbeats():
    network, replay = led_by_one([0] * 200, [0] * 70 + [2] * 130)
    slow, soon = (play(using(network, **HOLDING | WATCHING | more), replay) for more in ({}, QUALMS))
    assert np.count_nonzero(slow.verdicts) > 45
    assert np.count_nonzero(soon.verdicts) < 20


def test_lasting_unease_costs_no_more_than_half_the_heartbeats_again():
    network, replay = led_by_one([0] * 1500, [2] * 1500)
    never_ignored = WATCHING | {"aside": 60_000}
    played = play(using(network, **HOLDING | never_ignored | QUALMS), replay)
    heartbeats = 5 * 1200 / network["heartbeat"]
    assert heartbeats <= played.frames[300:].sum() <= 1.5 * heartbeats


def test_nodes_that_consent_stay_silent_and_one_that_does_not_says_so_and_rests():
    network, replay = scripted([[sure_of(0, 200)] + [sure_of(0)] * 3 + [sure_of(1, 60)]] * 50)
    spoke = play(using(network, cap=255, **HOLDING | QUALMS), replay, trace=True).actions & SPOKE
    assert not spoke[:, 1:4].any()
    assert spoke[:5, 4].any()
    assert not spoke[30:].any()


@given(st.integers(0, 2**32), st.sampled_from([1, 1.3, 1.6, 4]))
def test_a_qualm_is_the_shortfall_of_probability_times_familiarity(seed, spread):
    random = np.random.default_rng(seed)
    labels = np.arange(600) % 3
    means = random.uniform(-40, 40, (3, 12))
    network, replay = scripted([[sure_of(label, 200)] for label in labels], labels)
    network["inputs"] = [12]
    inputs = np.round(means[labels] + 10 * (-1) ** (np.arange(600) // 3)[:, None]).astype(np.int8)
    tables = familiar(network, replace(replay, inputs=[inputs]))
    qualm = Qualm(network, {"familiar": tables, "qualm": 40}, 0)

    evidence = random.permutation([0, *random.integers(0, 97, 2)]).astype(np.uint8)
    sample = np.round(means[1] + 10 * spread * random.choice([-1, 1], 12)).astype(np.int8)
    qualm.hold(sample.tobytes(), evidence.tobytes())
    for _ in range(80):
        qualm.weigh(1)
    familiarity = np.clip(1.5 / np.square((sample - means[1]) / 10).mean(), 8**-0.5, 1) ** 2
    shortfall = 1 - softmax(evidence / -16)[1] * familiarity
    assert (qualm.tell()[0] - 128) / 128 == pytest.approx(shortfall, abs=0.09)


def test_a_table_for_another_node_is_refused():
    network, replay = scripted([[sure_of(0)] * 5])
    with pytest.raises(ValueError, match="familiar"):
        play(using(network, qualm=40, familiar=["7f7f7f00"] * 5), replay)


def test_a_resting_node_is_named_once_it_has_slept_through_a_change_of_state():
    labels = [0] * 200 + [1] * 200
    network, replay = scripted([[sure_of(0)] + [sure_of(label)] * 2 for label in labels], labels)
    wakes = np.int8(np.arange(400) >= 330)[:, None] * np.int8(np.arange(400) % 2)[:, None]
    replay = replace(replay, inputs=[wakes, *replay.inputs[1:]])
    played = play(using(network, keep=0, fade=256, trust=0, stale=[30, 0, 0]), replay, trace=True)
    named = played.actions & SUSPECT > 0
    assert not named[:225].any()
    assert named[235:330, 0].all()
    assert not named[395:].any()


def test_nodes_beyond_the_bridge_learn_that_the_cloud_is_gone_and_that_it_is_back():
    network, replay = scripted([[[0, 0, 0]] * 3 + [sure_of(1)]] * 200)
    settings = {"every": 1, "gain": 0, "fade": 256, "without_cloud": {"gain": 256}}
    table = job.Table(using(in_a_line(network), **settings))
    farthest = []

    def cloud(number, samples):
        return bytes(sure_of(2)) if number >= 100 else None

    def note(number):
        farthest.append(list(table.nodes[3].belief()))

    record = np.reshape(job.replay(table, rounds.blobs_of(replay), cloud, after=note), (200, -1))
    assert set(record[15:129, 0]) == {1}
    assert farthest[-1] == sure_of(2)


@pytest.mark.parametrize("seed", range(6))
def test_they_learn_it_though_frames_are_lost(seed):
    network, replay = scripted([[[0, 0, 0]] * 3 + [sure_of(1)]] * 400)
    network = using(in_a_line(network), every=1, gain=0, fade=256, without_cloud={"gain": 256})
    assert play(network, replay, loss=0.1, seed=seed, cloud=False).verdicts[-1] == 1


def test_a_tie_by_rounding_is_broken_and_one_that_no_row_can_break_is_not():
    network, replay = scripted([[[0, 30, 96], [30, 0, 96]], [[0, 0, 96], [0, 0, 96]]])
    played = play(using(network, keep=0, fade=0, trust=0, threshold=10), replay)
    assert played.verdicts.tolist() == [0, -1]
    assert played.confidence[0] == pytest.approx(512, abs=2)


def test_a_node_blamed_for_contradicting_a_broken_one_is_taken_back_once_that_is_named():
    # Only node 1 tells state 0 from state 1, so there it is one word against another.
    ambiguous = [sure_of(1), sure_of(0)] + [[0, 0, 96]] * 5
    plain = [[sure_of(claim)] + [sure_of(truth)] * 6 for claim, truth in ((2, 1), (0, 2))]
    network, replay = scripted([ambiguous] * 200 + [plain[0]] * 16 + [plain[1]] * 16 + [ambiguous] * 400)
    watching = WATCHING | {"usual": [0] * 7, "patience": [300] * 7}
    played = play(using(network, keep=0, fade=256, trust=0, threshold=51, **watching), replay, trace=True)
    assert (played.verdicts[150:200] == -1).all()
    assert played.actions[330, 0] & SUSPECT
    assert (played.verdicts[550:] == 0).all()


def test_nodes_that_sum_the_rows_themselves_leave_out_the_same_node():
    network, replay = led_by_one([0] * 300, [2] * 300)
    network["neighbours"][4] = [0, 1, 2, 3]
    curves = {"calibration": [[0, 1024]], "trained": [[-200, 0], [0, 1024]], "unknown": 512}
    played = play(using(network, **HOLDING | WATCHING | QUALMS | curves), replay)
    assert set(played.verdicts[150:]) == {0}


def test_a_node_that_was_left_out_counts_again_when_too_few_are_left_to_judge_it():
    network, replay = scripted([[sure_of(1, 250), sure_of(0), sure_of(0)]] * 100)
    network = using(network, cap=255, **HOLDING | WATCHING | {"patience": [9000] * 3})
    assert play(network, replay).verdicts[-1] == 0
    assert play(network, faults.absent(replay, 2, 70)).verdicts[-1] == 1


def test_a_partial_nodes_support_is_among_the_classes_that_it_knows():
    network, replay = scripted([[[0, 200, 0, 0, 0]], [[200, 0, 0, 0, 0]]], [0, 1])
    network["known"] = [[0, 1]]
    (table,) = familiar(network, replay)
    assert list(bytes.fromhex(table)) == [127, 127, 0, 0, 0]
    qualm = Qualm(network, {"familiar": [table], "qualm": 40}, 0)
    qualm.hold(b"", bytes([0, 200, 0, 0, 0]))
    assert not any(qualm.weigh(verdict) for verdict in [0, 3] * 20)
    assert any(qualm.weigh(1) for _ in range(5))
