import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covey.node import policies
from covey.node.jobs import rounds as job
from covey.node.policies.base import GATEWAY
from covey.node.policies.tally_wire import Codec
from covey.plan import safeguards
from covey.reproduce.scenarios import gaussian, partial
from covey.sim import rounds
from covey.sim.rounds import play
from covey.sim.simulator import simulate
from tests.policies import faults
from tests.policies.made_up import in_a_line, scripted, using

SURE, FLAT = [0, 96, 96], [0, 0, 0]
WAYS = {
    "local": {},
    "short": {"bits": 4, "passes": 2, "every": 7},
    "doubt": {"doubt": 900, "shift": 512, "smooth": 128},
    "quiet": {
        "listen": False,
        "fade": 256,
        "threshold": 51,
        "move": 20,
        "smooth": 200,
        "jump": 60,
        "passes": 1,
    },
    "watch": {
        "watch": 1,
        "usual": [0] * 5,
        "aside": 10,
        "patience": [20] * 5,
        "states": 1,
        "frozen": [3, 3, 3, 0, 0],
        "stale": [0, 0, 0, 1, 1],
        "qualm": 20,
        "familiar": ["50505050", "505050507010801090109f10"] + ["50005050"] * 3,
        "calibration": [[0, 500], [96, 1000]],
        "trained": [[-200, 100], [0, 1024]],
    },
}


@pytest.fixture(scope="module")
def changing():
    return gaussian(5, 4, 2.0, change=0.03, rounds=600)


def test_one_sure_node_tells_everyone_and_the_rest_stay_silent():
    network, replay = scripted([[SURE] * 4] * 30)
    played = play(using(network, fade=256), replay, trace=True)
    assert played.frames.tolist() == [1] + [0] * 29
    assert set(played.verdicts) == {0}


def test_no_evidence_and_no_nodes_both_give_unknown():
    network, replay = scripted([[FLAT] * 2] * 2 + [[SURE] * 2] * 8)
    replay = replace(replay, present=np.tile(np.arange(10)[:, None] < 4, 2))
    assert play(using(network), replay).verdicts.tolist() == [-1, -1, 0, 0, 0, 0, -1, -1, -1, -1]


def test_nodes_reach_a_verdict_that_none_could_name():
    network, replay = partial(rounds=400)
    for gateway in (True, False):
        played = play(using(network, keep=240, fade=240), replay, gateway=gateway, trace=True)
        assert (played.beliefs.argmin(axis=2) == replay.labels[:, None]).mean() > 0.9
        assert played.frames.mean() < 1


def test_a_row_crosses_a_line_in_both_directions_and_counts_once():
    network, replay = scripted([[FLAT, FLAT, [0, 40, 40], FLAT, FLAT]] + [[FLAT] * 5] * 5)
    played = play(using(in_a_line(network), keep=256, fade=256), replay, trace=True)
    assert played.beliefs[-1].tolist() == [[0, 40, 40]] * 5
    assert (played.verdicts[-1], played.frames.sum()) == (0, 4)


@pytest.mark.parametrize("layout", [dict, in_a_line])
def test_lost_rows_are_repeated(changing, layout):
    network, replay = changing
    clean, lossy = (play(using(layout(network), keep=128), replay, loss=loss) for loss in (0, 0.3))
    assert lossy.accuracy(replay.labels) > clean.accuracy(replay.labels) - 0.04
    assert lossy.frames.sum() > clean.frames.sum()


def test_doubt_offloads_and_the_answer_reaches_every_node():
    network, replay = scripted([[FLAT] * 3] * 3)
    played = play(using(network, doubt=800), replay, trace=True)
    assert played.uplinks.tolist() == [3, 0, 0]
    assert (played.beliefs.argmin(axis=2) == 2).all()


def test_a_node_with_too_large_a_sample_never_offloads():
    network, replay = scripted([[FLAT] * 2])
    network["inputs"] = [1, 5000]
    replay = replace(replay, inputs=[replay.inputs[0], np.zeros((1, 5000), np.int8)])
    assert simulate(using(network, every=1), replay).uplinks() == 1


def test_the_most_nodes_and_classes():
    network, replay = gaussian(64, 64, 4.0, change=0.1, rounds=30)
    tally = using(network, keep=0, fade=0, trust=255, **safeguards.watch(network, replay))
    (played,) = rounds.play_each(network, replay, [(tally["policy"], None)])
    assert played.accuracy(replay.labels) > 0.9
    assert played.frames.mean() < 8


def test_without_the_cloud_nodes_switch_settings_and_the_gateway_probes_with_back_off():
    network, replay = scripted([[SURE] * 3] * 200)
    table = job.Table(using(network, every=1, gain=0, without_cloud={"gain": 256}))
    asked = []

    def cloud(number, samples):
        asked.append(number)
        return bytes([96, 96, 0]) if number >= 100 else None

    record = np.reshape(job.replay(table, rounds.blobs_of(replay), cloud), (200, -1))
    assert asked[:10] == [0, 1, 2, 3, 5, 9, 17, 33, 65, 129]
    assert record[3:130, 3].sum() == 0
    assert set(record[5:129, 0]) == {0}
    assert (record[-1, 0], record[-1, 3]) == (2, 3)


@pytest.mark.parametrize("way", WAYS)
def test_the_radio_simulator_gives_the_same_verdicts(changing, way):
    network, replay = using(changing.network, **WAYS[way]), changing.replay.head(200)
    replay = replace(replay, gaps=np.arange(200) == 90)
    played, simulated = play(network, replay), simulate(network, replay)
    assert played.verdicts.tolist() == simulated.verdicts.tolist()
    assert played.confidence.tolist() == simulated.confidence.tolist()


def test_micropython_gives_the_same_rounds(changing, micropython):
    replay = faults.wrong(changing.replay.head(200), 2, 20)
    blobs = rounds.blobs_of(replay) | {"answers": replay.evidence[:, 0].tobytes()}
    tried = [{"name": "tally", **way} for way in WAYS.values()]
    tried += [{"name": "cloud", "keep": 128, "smooth": 99}, {"name": "alone"}, {"name": "on-change"}]
    for network in (changing.network, in_a_line(changing.network)):
        runs = [{"policy": policy, "answers": "answers", "loss_ppm": 100_000} for policy in tried]
        arguments = {"network": network, "runs": runs}
        script = (
            "import json, sys; from covey.node.jobs.rounds import play_each;"
            "arguments, blobs = json.load(sys.stdin);"
            "print(play_each(arguments, {k: bytes.fromhex(v) for k, v in blobs.items()}).hex())"
        )
        given_text = json.dumps([arguments, {name: blob.hex() for name, blob in blobs.items()}])
        same = micropython("-c", script, input=given_text).strip() == job.play_each(arguments, blobs).hex()
        assert same


def test_rows_on_the_air():
    network = {"classes": 4, "known": [[0, 2, 3], [0, 1]], "heartbeat": 60}
    assert Codec(network, {"bits": 8, "qualm": 0}).pack(0, bytes([0, 0, 20, 96])) == bytes([0, 20, 96])
    assert Codec(network, {"bits": 4, "qualm": 0}).pack(0, bytes([0, 0, 20, 96])) == bytes([0x50, 0x0B])
    own, relayed = Codec(network, {"bits": 4, "qualm": 0}).entries(
        0, bytes([0x05, 0x50, 0x0B, 0xE4, 0x81, 7, 0x02])
    )
    assert own == (0, 5, 0, bytes([0, 0, 21, 96]), b"\xe4")
    assert relayed == (1, 0x80, 7, bytes([6, 0, 0, 0]), b"")


@given(st.lists(st.tuples(st.integers(0, 9), st.binary(min_size=1, max_size=24)), max_size=8))
def test_no_message_breaks_a_node_or_the_observer(messages):
    network = using(in_a_line(gaussian(5, 4, rounds=1).network), doubt=900, **WAYS["watch"])
    policy, settings = policies.load(network)
    node, observer = policy(network, settings, 0), policy.observer(network, settings)
    for number, (turn, message) in enumerate(messages):
        node.sense(number, b"\0", bytes([*SURE, 96]))
        observer.begin(number)
        node.hear(turn, GATEWAY if turn & 1 else 1, message)
        observer.hear(turn & ~1, 0, message)
        assert -1 <= observer.verdict()[0] < 4
        assert min(node.belief()) == 0


@pytest.mark.parametrize("setting", [{"cap": 256}, {"keep": -1}, {"gain": 1.5}, {"bits": 5}, {"watch": 2}])
def test_a_value_that_would_overflow_is_refused(changing, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        play(using(changing.network, **setting), changing.replay)
