"""Learns what each node usually senses in each class, as `covey.node.policies.tally_qualm` reads it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from covey.data.replay import Replay

# With fewer inputs, one that drifts would make every state look strange. More would crowd a board's heap.
_INPUTS_MIN, _CELLS_MAX = 8, 1024
_OWN_VARIANCE = 0.6  # the rest is that of all classes


def familiar(network: Mapping[str, Any], replay: Replay) -> list[str]:
    tables = []
    for node, known in enumerate(network["known"]):
        rows = np.flatnonzero(replay.present[:, node] & np.isin(replay.labels, known))
        of_class = np.eye(network["classes"])[replay.labels[rows]]
        table = _usual_support(replay.evidence[rows, node], of_class).tobytes()
        if len(rows) and _INPUTS_MIN <= network["inputs"][node] <= _CELLS_MAX // network["classes"]:
            table += _usual_inputs(replay.inputs[node][rows], of_class).tobytes()
        tables.append(table.hex())
    return tables


def _usual_support(evidence: NDArray[np.uint8], of_class: NDArray[np.float64]) -> NDArray[np.uint8]:
    counts = of_class.sum(axis=0)
    chances = softmax(np.where(counts > 0, evidence / -16, -1000), axis=1)
    means = (chances * of_class).sum(axis=0) / np.maximum(counts, 1)
    # Halfway to the node's mean: a class has few recordings, and the next one may be harder or easier.
    shrunk = (means + means.sum() / max(np.count_nonzero(counts), 1)) / 2
    return (np.ceil(127 * shrunk) * (counts > 0)).astype(np.uint8)


def _usual_inputs(inputs: NDArray[np.int8], of_class: NDArray[np.float64]) -> NDArray[np.uint8]:
    shares = of_class / np.maximum(of_class.sum(axis=0), 1)
    means = shares.T @ inputs
    squares = (inputs - of_class @ means) ** 2
    variances = _OWN_VARIANCE * shares.T @ squares + (1 - _OWN_VARIANCE) * (squares.mean(axis=0) + 4)
    return np.stack([means + 128, np.minimum(512 / np.sqrt(variances), 255)], axis=2).round().astype(np.uint8)
