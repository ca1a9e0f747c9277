"""Tries settings on held-out rounds, on every core, and remembers how each did."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covey.data.replay import Replay
from covey.node import policies
from covey.node.airtime import time_on_air_ms
from covey.node.link import frame_sizes
from covey.node.policies.tally_wire import offloads
from covey.node.schedule import bitmap_bytes
from covey.plan.excerpt import excerpt
from covey.sim import rounds
from covey.sim.fit import schedule_of

Settings = dict[str, Any]  # a network's `policy` entry, with its name

_NODE_ROUNDS_MAX = 60_000
_ROUNDS_MIN = 1000  # below this, a trial on fewer rounds says too little
_UNSENDABLE = 1000.0
_HOUR_MS = 3_600_000
# Of the legal airtime: the rest is for beacons, health reports, repeats and nodes busier than the mean.
_AIRTIME_SHARE = 0.8


@dataclass(frozen=True)
class Trial:
    settings: Settings
    accuracy: float
    link_cost: float
    # The busiest hour's airtime and the round's slots, as shares of what there is. Above 1 cannot be run.
    load: float


class Trials:
    def __init__(
        self, network: Mapping[str, Any], held_out: Replay, on_trials: Callable[[int], None]
    ) -> None:
        self.network: dict[str, Any] = dict(network)
        self.replay = excerpt(with_changes(held_out), _NODE_ROUNDS_MAX // network["nodes"])
        self.balanced = _is_skewed(held_out.labels, network["classes"])
        self._on_trials = on_trials
        least = min(_ROUNDS_MIN, _NODE_ROUNDS_MAX // 4 // network["nodes"])
        self._part = excerpt(self.replay, max(len(self.replay) // 4, least))
        self._answers: dict[str, NDArray[np.uint8]] = {}
        self._done: dict[tuple[bool, str], Trial] = {}

    def complete(self, name: str, **settings: Any) -> Settings:
        return policies.load({"policy": {"name": name, **settings}})[1]

    def known(self, name: str) -> list[Trial]:
        """Every trial of a policy on all the rounds."""
        return [t for (quick, _), t in self._done.items() if not quick and t.settings["name"] == name]

    def run(self, candidates: Sequence[Settings], quick: bool = False) -> list[Trial]:
        """`quick` trials use a quarter of the rounds."""
        quick = quick and len(self._part) < len(self.replay)
        keys = [(quick, json.dumps(settings, sort_keys=True)) for settings in candidates]
        new = {key: settings for key, settings in zip(keys, candidates, strict=True) if key not in self._done}
        replay = self._part if quick else self.replay
        for settings, played in zip(new.values(), self._play(list(new.values()), replay), strict=True):
            accuracy = played.accuracy(replay.labels, self.balanced)
            trial = Trial(settings, accuracy, played.link_cost(self.network), self._load(settings, played))
            self._done[quick, json.dumps(settings, sort_keys=True)] = trial
        self._on_trials(len(new))
        return [self._done[key] for key in keys]

    def play(self, candidates: Sequence[Settings]) -> list[rounds.Played]:
        return self._play(candidates, self.replay)

    def answers(self, settings: Settings) -> NDArray[np.uint8] | None:
        """The cloud's answer in each round, if these settings ever ask."""
        return self._answers_to(settings, self.replay)

    def answered(self, settings: Settings) -> Replay:
        """The rounds, with a cloud that looks its answers up."""
        table = self.answers(settings)
        return self.replay if table is None else replace(self.replay, joint=lambda rows, *_: table[rows])

    def _play(self, candidates: Sequence[Settings], replay: Replay) -> list[rounds.Played]:
        if not candidates:
            return []
        cores = min(os.cpu_count() or 1, len(candidates))
        with ThreadPoolExecutor(cores) as pool:
            distinct = {json.dumps(_uploads(settings), sort_keys=True): settings for settings in candidates}
            list(pool.map(lambda settings: self._answers_to(settings, replay), distinct.values()))
            runs = [(settings, self._answers_to(settings, replay)) for settings in candidates]
            jobs = [pool.submit(rounds.play_each, self.network, replay, runs[i::cores]) for i in range(cores)]
        return [jobs[i % cores].result()[i // cores] for i in range(len(runs))]

    def _answers_to(self, settings: Settings, replay: Replay) -> NDArray[np.uint8] | None:
        uploads = _uploads(settings)
        if uploads is None:
            return None
        key = json.dumps([len(replay), uploads], sort_keys=True)
        if key not in self._answers:
            self._answers[key] = rounds.answers({**self.network, "policy": uploads}, replay)
        return self._answers[key]

    def _load(self, settings: Settings, played: rounds.Played) -> float:
        network = {**self.network, "policy": settings}
        if "radio" not in network:
            return 0.0
        radio, nodes = network["radio"], network["nodes"]
        hour = max(1, _HOUR_MS // network["round_ms"])

        def busiest_ms(messages: NDArray[np.int16], total_bytes: NDArray[np.int16], extra: int) -> float:
            size = extra + int(total_bytes.sum()) // max(1, int(messages.sum()))
            most = np.convolve(messages, np.ones(hour), "valid").max() * max(1.0, hour / len(messages))
            return float(most) * sum(time_on_air_ms(radio, frame) for frame in frame_sizes(size))

        by_radio = network["uplink"].count("lora") / nodes
        sent = played.frames + (played.uplinks if by_radio else 0)
        airtime_ms = max(
            busiest_ms(sent, played.node_bytes, 0) / nodes,
            busiest_ms(played.bridge_frames, played.bridge_bytes, bitmap_bytes(nodes)),
        )
        allowed_ms = _AIRTIME_SHARE * radio["duty_permille"] * _HOUR_MS / 1000
        return max(airtime_ms / allowed_ms, share_of_round(network))


def share_of_round(network: dict[str, Any]) -> float:
    """How much of the round the policy's slots take."""
    try:
        return schedule_of(network).needed_ms / network["round_ms"]
    except ValueError:  # a message that even fragments cannot carry
        return _UNSENDABLE


def _uploads(settings: Settings) -> Settings | None:
    """A policy that makes, in every round, the request that this one would make if it asked in that round.

    So the joint model runs once, in a batch, for all the settings that share it.
    """
    name = settings["name"]
    if name == "hybrid":
        return settings
    if name != "cloud" and not (name == "tally" and offloads(settings)):
        return None
    uploads = {"name": "tally", "listen": False, "passes": 1, "gain": 0, "smooth": settings["smooth"]}
    uploads |= {"jump": settings.get("jump", 0), "largest": settings.get("largest", 65535)}
    if settings.get("move"):
        return uploads | {"move": settings["move"], "every": settings["every"]}
    return uploads | {"every": 1}


def with_changes(replay: Replay) -> Replay:
    """Joins recordings that each hold one state: else the best plan would be never to change one's mind."""
    changes = np.diff(replay.labels, prepend=replay.labels[:1]) != 0
    if 2 * np.count_nonzero(changes & replay.gaps) > np.count_nonzero(changes):
        return replace(replay, gaps=replay.gaps & ~changes)
    return replay


def _is_skewed(labels: NDArray[np.int16], classes: int) -> bool:
    """Whether always naming the commonest class would look too good for plain accuracy to guide a plan."""
    counts = np.bincount(labels[labels >= 0], minlength=classes)
    return bool(counts.max() > counts.sum() * max(0.5, 1.4 / classes))
