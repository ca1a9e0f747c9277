"""Chooses tally's memory, thresholds and way of offloading."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from covey.data.replay import Replay
from covey.node.belief import WHOLE
from covey.node.contracts import Network, SleepPlan
from covey.node.policies.tally.settings import offloads
from covey.plan.goal import KNEE
from covey.plan.search import Ladders, Merit, accuracy_of, best_of, clear_best, climb, one_rung, rungs_beside
from covey.plan.settings import Key, PolicySettings, running, setting
from covey.plan.trials import Trial, Trials, share_of_round

_SPEAKING: Ladders = {
    "gain": (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024),
    "keep": (0, 64, 128, 176, 208, 224, 236, 244, 250),
    "cap": (48, 96, 160, 255),
    "threshold": (25, 51, 102, 154, 205, 256, 307, 410, 512, 717, 922),
    "prior": (0, 128, 256),
}
_LISTENING: Ladders = {"fade": (0, 240, 250, 256), "trust": (0, 32, 64, 96, 160, 255)}
# Keep, gain and cap. Rounds that are nearly copies of each other are best averaged. Independent ones are best
# added up, with a low cap so that a new state can take over. The first is the default.
_MEMORIES = ((128, 128, 255), (0, 256, 255), (64, 192, 255), (128, 256, 255), (176, 256, 96), (216, 256, 48))
# A node that sleeps for long has little use for its last sample.
_SLEEPING_STARTS: Sequence[PolicySettings] = (
    {"keep": 0, "gain": 256, "threshold": 154},
    {"keep": 128, "gain": 128, "threshold": 154},
    {"keep": 0, "gain": 256, "threshold": 410},
    {"keep": 128, "gain": 256, "threshold": 307},
)
_ANSWERS: Ladders = {
    "smooth": (0, 64, 128, 176, 208, 230, 243),
    "cloud_gain": (64, 128, 256, 512, 1024, 2048, 4096),
    "cloud_fade": (0, 192, 224, 240, 250, 256),
}
_WHOLE_BYTE_CLASSES_MAX = 24  # half bytes cost accuracy, and save little in a short frame
_STEPS = (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 47, 58, 72, 90, 112)
_TRIGGERS: Ladders = {
    "doubt": (410, 512, 614, 717, 820, 880, 921, 972, 1004, 1020),
    "every": (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 45, 60),
    "move": _STEPS,
}
_SHORTER: Sequence[PolicySettings] = ({"bits": 4}, {"passes": 2}, {"passes": 1})
NO_OFFLOAD: PolicySettings = {"doubt": 0, "every": 0, "move": 0}
ONE_SHOT: PolicySettings = {"gain": 256, "keep": 0, "fade": 0, "cap": 255, "trust": 255, "confidence": 972}
# An offloading start does not catch up from this far behind, nor if the cloud adds next to no accuracy.
_HOPELESS = 0.03
_BEYOND_CHANCE = 0.05


@dataclass(frozen=True)
class TallySearch:
    trials: Trials
    pinned: PolicySettings
    merit: Merit

    @property
    def listen(self) -> bool:
        return bool(self.pinned.get("listen", True))

    def local(self) -> Trial:
        """The best settings that never offload. The memory comes first, since it matters most."""
        plain = NO_OFFLOAD | {"prior": 0 if self.trials.balanced else 256}
        # A cap that one sample already passes makes each row a vote. Only later data shows what that costs.
        lead = min(_usual_lead(self.trials.network, self.trials.replay), 255)
        starts = [
            plain | {"keep": keep, "gain": gain, "cap": cap} for keep, gain, cap in _MEMORIES if cap >= lead
        ]
        if is_drawn_afresh(self.trials.replay):
            starts.append(plain | ONE_SHOT | {"threshold": 102})
        first, *others = self.trials.run([self.settings(each) for each in starts])
        return self.improve(clear_best(first, others, self.merit), 5)

    def asleep(self, plans: list[SleepPlan], start: Trial | None, cloud: Trial | None = None) -> Trial:
        """A `covey.plan.periods.Tune`. It tries to offload if `cloud` is clearly better in these turns."""
        search = replace(self, pinned={**self.pinned, "listen": False, "sleep": plans})
        if start is None:
            prior: PolicySettings = {"prior": 0 if self.trials.balanced else 256}
            starts = [search.settings(prior | each, NO_OFFLOAD) for each in _SLEEPING_STARTS]
            first, *others = self.trials.run(starts)
            return clear_best(first, others, self.merit)
        local = search.improve(start, 1)
        if not cloud or self.pinned.keys() & _TRIGGERS:
            return local
        (uploading,) = self.trials.run([cloud.settings | {"sleep": plans, "keep": 0, "smooth": 0}])
        if clear_best(local, [uploading], accuracy_of) is local:
            return local
        return clear_best(local, [search.offloading(local, uploading.settings, steps=1)], self.merit)

    def offloading(self, local: Trial, cloud: PolicySettings, steps: int = 3) -> Trial:
        """The best settings that offload. `cloud` is that baseline at its best, which tally can imitate."""
        starts = [self.settings(local.settings | start) for start in self._offloading_starts(cloud)]
        start = best_of(self.trials, starts, self.merit)
        behind = self.merit(local) - self.merit(start)
        if behind > _HOPELESS or (behind > 0 and start.accuracy < local.accuracy + KNEE):
            return start
        return self.improve(start, steps)

    def _offloading_starts(self, cloud: PolicySettings) -> list[PolicySettings]:
        spread = float(np.sqrt(np.mean([inputs.var(axis=0).mean() for inputs in self.trials.replay.inputs])))

        def steps(share: float) -> int:
            return min(_STEPS, key=lambda step: abs(step - share * spread))

        # The cloud's model does best on samples as they are, so smoothing is only a way to upload less.
        held: PolicySettings = {"smooth": 0, "cloud_fade": 256, "cloud_gain": 512}
        fading: PolicySettings = {"smooth": 0, "cloud_fade": 240}
        doubts: list[PolicySettings] = [fading | {"doubt": 768}, fading | {"doubt": 768, "smooth": 128}]
        return [
            *(doubts if self.listen else ()),
            held | {"move": steps(0.6)},
            held | {"move": steps(0.45), "smooth": 176},
            fading | {"every": 3},
            imitation(cloud),
        ]

    def improve(self, start: Trial, steps: int) -> Trial:
        return climb(self.trials, start, self._moves, self.merit, steps)

    def _moves(self, settings: PolicySettings) -> list[PolicySettings]:
        moves = one_rung(self._ladders(settings))(settings)
        for move in moves:
            if "keep" in move and "gain" not in self.pinned:  # so that the row stays as large as it was
                move["gain"] = min(
                    settings["gain"] * (WHOLE - move["keep"]) // max(WHOLE - settings["keep"], 1), 4096
                )
        return moves

    def around(self, trial: Trial, reach: int) -> list[Trial]:
        """The same settings at lower and higher cost."""
        settings = trial.settings
        key = next((key for key in reversed(list(_TRIGGERS)) if settings[key]), None) or "threshold"
        ladder = self._ladders(settings).get(key, ())
        return self.trials.run(
            [settings | setting(key, rung) for rung in rungs_beside(ladder, settings[key], reach)]
        )

    def settings(self, *layers: PolicySettings) -> PolicySettings:
        """Full settings: the defaults, `layers`, the site's pins, and as many passes as the round holds."""
        network = self.trials.network
        settings = self.trials.complete(
            "tally", bits=4 if network["classes"] > _WHOLE_BYTE_CLASSES_MAX else 8
        )
        for layer in layers:
            settings |= layer
        if not self.listen:
            settings |= {"doubt": 0, "fade": 256}
            if "sleep" not in self.pinned:
                settings["trust"] = 0
        return fitted(network, settings | {"listen": self.listen, "passes": 3}, self.pinned)

    def _ladders(self, settings: PolicySettings) -> Ladders:
        ladders: dict[Key, Sequence[int]] = {**_SPEAKING, **(_LISTENING if self.listen else {})}
        if "sleep" in self.pinned:
            ladders["trust"] = _LISTENING["trust"]
        if max(self.trials.network["prior"]) < 4:
            del ladders["prior"]
        if offloads(settings):
            ladders |= {**_ANSWERS, **{key: rungs for key, rungs in _TRIGGERS.items() if settings[key]}}
        return {key: rungs for key, rungs in ladders.items() if key not in self.pinned}


def _usual_lead(network: Network, replay: Replay) -> float:
    """The median penalty that a node's weighted evidence gives its second class."""
    weights = np.array(network.get("summed_weights", network["weights"])) / WHOLE
    seconds = np.sort(replay.evidence_for("tally"), axis=2)[:, :, :2].max(axis=2) * weights
    return float(np.median(seconds[replay.present]))


def is_drawn_afresh(replay: Replay) -> bool:
    """Whether a round's state says nothing of the next one's, so that memory cannot help."""
    labels = replay.labels[replay.labels >= 0]
    if len(labels) < 2:
        return False
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return bool(abs((labels[1:] == labels[:-1]).mean() - chance) < _BEYOND_CHANCE)


def fitted(
    network: Network, settings: PolicySettings, pinned: PolicySettings | None = None
) -> PolicySettings:
    """With shorter rows and fewer passes, as far as the round needs that."""
    pinned = pinned or {}
    settings = settings | pinned
    for shorter in _SHORTER if "radio" in network else ():
        if share_of_round(running(network, settings)) > 1:
            settings = settings | shorter | pinned
    return settings


def imitation(cloud: PolicySettings) -> PolicySettings:
    """The settings with which the cloud's row is that of the `cloud` baseline, and outweighs the nodes'."""
    copied = PolicySettings(
        every=cloud["every"], smooth=cloud["smooth"], keep=cloud["keep"], cap=cloud["cap"]
    )
    return NO_OFFLOAD | copied | {"cloud_gain": 4096, "cloud_fade": 256}
