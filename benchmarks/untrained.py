"""The verdicts in states that no node was trained on, for data sets with classes to spare."""

from dataclasses import replace

import numpy as np

from benchmarks._plans import as_is_and_joined, opened, play, sites, tables, with_policy
from covey.data import load_rounds
from covey.data.replay import UNSEEN_CLASS
from covey.plan import plan
from covey.training import replay_of, train_models

HEADER = (
    "Left out",
    'Untrained: "unknown"',
    "Untrained: wrong at confidence 0.9 or more",
    "Trained: right",
    'Trained: "unknown"',
)
LEFT_OUT_EVERY = 5  # of the classes
CONFIDENT = 921


def unknown_states(path, first):
    """Trains without every fifth class, and looks at the verdicts in those classes' test rounds."""
    site, data = opened(path)
    every = load_rounds(site, data)
    if len(every.classes) < 3 * LEFT_OUT_EVERY:
        return []
    left_out = every.classes[first::LEFT_OUT_EVERY]
    seen = every.take(~np.isin(every.labels, left_out))
    seen = replace(seen, classes=tuple(k for k in seen.classes if k in set(seen.labels)))
    trained = train_models(site, seen, workers=1)
    network = trained.bundle.network()
    network = with_policy(network, plan(network, trained.held_out, policies=["tally"]).policies, "tally")
    test = replay_of(trained.bundle, every.take(every.split == "test"))
    cells = []
    for _, replay in as_is_and_joined("", test):
        played, novel = play(network, replay), replay.labels == UNSEEN_CLASS
        unknown = played.verdicts < 0
        sure = ~unknown & (played.confidence >= CONFIDENT)
        shares = (unknown[novel], sure[novel], (played.verdicts == replay.labels)[~novel], unknown[~novel])
        cells.append([f"{100 * share.mean():.1f}" for share in shares])
    return [("unknown", [", ".join(left_out), *(" / ".join(both) for both in zip(*cells, strict=True))])]


def measure(folders):
    cases = [(path, first) for path in sites(folders) for first in range(LEFT_OUT_EVERY)]
    return tables({"unknown": HEADER}, unknown_states, cases)
