"""Networks and rounds whose right outcome is plain."""

from dataclasses import replace

import numpy as np

from covey.data.replay import Replay
from covey.node import radio
from covey.node.policies.base import GATEWAY
from covey.sim.scenarios import gaussian


def using(network, name="tally", **settings):
    return network | {"policy": {"name": name, **settings}, "radio": radio.settings("EU868", 7)}


def scripted(evidence, labels=None):
    """A full mesh whose nodes give exactly this evidence [T, N, K]. The cloud always names the last class."""
    evidence = np.asarray(evidence, np.uint8)
    count, nodes, classes = evidence.shape

    def joint(rounds, inputs, present):
        return np.tile(np.uint8([96] * (classes - 1) + [0]), (len(rounds), 1))

    labels = np.zeros(count, np.int16) if labels is None else np.int16(labels)
    inputs = [np.zeros((count, 1), np.int8)] * nodes
    replay = Replay(labels, np.ones((count, nodes), bool), inputs, evidence, np.zeros(count, bool), joint)
    return gaussian(nodes, classes, rounds=1).network, replay


def in_a_line(network):
    """The gateway hears node 0 alone."""
    last = network["nodes"] - 1
    links = [[node - 1 if node else GATEWAY] + [node + 1] * (node < last) for node in range(last + 1)]
    return network | {"neighbours": links}


def sure_of(label, by=96, classes=3):
    return [0 if k == label else by for k in range(classes)]


def confidence_model(nodes, classes, by=96):
    """For nodes that are always right, and sure `by` so much. With a wrong node, the others decide."""
    usual = bytes([penalty for label in range(classes) for penalty in sure_of(label, by, classes)])
    return {
        "lead": [[0, 500], [96, 1000]],
        "without": [[[0, 0], [1000, 900]]] * (nodes + 1),
        "quiet_rounds": 1000,
        "usual": [{"rows": usual.hex(), "spread": by * by // 16}] * nodes,
        "agreements": [{"healthy": 900, "wrong": -200}] * nodes,
        "if_wrong": [[[-96, 0], [96, 800]]] * nodes,
        "mismatch_sure": 0,
        "mismatch_usual": 0,
        "mismatch_max": None,
    }


def sensed(labels, drift=0, seed=0, nodes=4):
    """Nodes of ten inputs each, which know classes 0 to 3. Class 4 lies elsewhere, and was never trained."""
    centres = np.random.default_rng(0).uniform(-60, 60, (5, nodes, 10))
    inputs = centres[labels] + np.random.default_rng(seed).normal(drift, 12, (len(labels), nodes, 10))
    penalties = ((inputs[:, :, None] - centres[:4].swapaxes(0, 1)) ** 2).sum(axis=3) / 300
    network, replay = scripted((penalties - penalties.min(axis=2, keepdims=True)).clip(0, 255), labels)
    inputs = list(np.int8(inputs.clip(-128, 127)).swapaxes(0, 1))
    return network | {"inputs": [10] * nodes}, replace(replay, inputs=inputs)
