"""Chooses tally's memory, thresholds and way of offloading."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from covey.node.policies.tally_wire import offloads
from covey.plan.goal import KNEE
from covey.plan.search import Ladders, Merit, best_of, climb, rungs_beside
from covey.plan.trials import Settings, Trial, Trials, share_of_round

_SPEAKING = {
    "gain": (0, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536),
    "keep": (0, 64, 128, 176, 208, 224, 236, 244, 250),
    "cap": (24, 36, 48, 64, 96, 128, 200, 255),
    "threshold": (10, 25, 51, 102, 154, 205, 307, 410, 512, 614, 768, 922),
    "prior": (0, 128, 256, 512),
}
_LISTENING = {
    "fade": (0, 192, 224, 240, 250, 254, 256),
    "first": (0, 256, 512, 768, 922),
    "trust": (0, 16, 32, 48, 96, 160, 255),
    "confidence": (717, 820, 921, 972, 1004, 1025),
}
_ANSWERS = {
    "smooth": (0, 64, 128, 176, 208, 230, 243),
    "cloud_gain": (64, 128, 256, 512, 1024),
    "cloud_keep": (0, 64, 128, 192),
    "cloud_fade": (0, 192, 224, 240, 250, 256),
}
_STEPS = (1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 31, 38, 47, 58, 72, 90, 112)
_TRIGGERS = {
    "doubt": (410, 512, 614, 717, 820, 880, 921, 972, 1004, 1020),
    "shift": (205, 307, 410, 512, 614, 768, 922),
    "every": (1, 2, 3, 4, 5, 6, 8, 11, 16, 22, 32, 45, 60),
    "move": _STEPS,
    "jump": _STEPS,
}
_REST = (1, 2, 3, 4, 6, 8, 12, 16, 24)
NO_OFFLOAD = {"doubt": 0, "shift": 0, "every": 0, "move": 0}
ONE_SHOT = {"keep": 0, "fade": 0, "cap": 255, "trust": 255, "confidence": 972, "first": 256}
# What the nodes switch when the cloud is gone. The rest shapes frames and slots, and cannot change.
SWITCHED = (*_SPEAKING, *_LISTENING)
# An offloading start does not catch up from this far behind, nor if the cloud adds next to no accuracy.
_HOPELESS = 0.03


@dataclass(frozen=True)
class TallySearch:
    trials: Trials
    pinned: Mapping[str, Any]
    merit: Merit

    @property
    def listen(self) -> bool:
        return bool(self.pinned.get("listen", True))

    def local(self, steps: int = 5) -> Trial:
        """The best settings that never offload."""
        starts: list[dict[str, Any]] = [ONE_SHOT | {"threshold": threshold} for threshold in (25, 102)]
        for keep, gain in ((0, 512), (128, 256), (128, 512), (208, 256), (236, 128), (236, 256)):
            for threshold in (102, 307):
                memory = {"keep": keep, "gain": gain, "threshold": threshold}
                starts.append(memory | {"fade": 256, "trust": 32})
                if self.listen:
                    starts.append(memory | {"fade": 250 if keep > 128 else 240, "trust": 96})
        prior = {"prior": 0 if self.trials.balanced else 256}
        start = best_of(self.trials, [self.settings(prior | s, NO_OFFLOAD) for s in starts], self.merit, 4)
        return self.improve(start, steps)

    def offloading(self, local: Trial, cloud: Settings, steps: int = 3) -> Trial:
        """The best settings that offload. `cloud` is that baseline at its best, which tally can imitate."""
        starts = [self.settings(local.settings | start) for start in self._offloading_starts(cloud)]
        start = best_of(self.trials, starts, self.merit, 7)
        behind = self.merit(local) - self.merit(start)
        if behind > _HOPELESS or (behind > 0 and start.accuracy < local.accuracy + KNEE):
            return start
        return self.improve(start, steps)

    def offloading_like(self, local: Trial, other: Settings, steps: int) -> Trial:
        """`local`, offloading on the triggers of `other`, which must be the nodes' own: `move` or `every`."""
        copied = {key: other[key] for key in (*_ANSWERS, *_TRIGGERS, "cloud_cap")}
        return self.improve(self.trials.run([self.settings(local.settings, copied)])[0], steps)

    def _offloading_starts(self, cloud: Settings) -> list[dict[str, Any]]:
        spread = float(np.sqrt(np.mean([inputs.var(axis=0).mean() for inputs in self.trials.replay.inputs])))

        def steps(share: float) -> int:
            return min(_STEPS, key=lambda step: abs(step - share * spread))

        # The cloud leads, and the nodes' rows fade: they matter most just after a change.
        held = {"cloud_fade": 256, "cloud_gain": 1024, "fade": 240}
        starts = [imitation(cloud)]
        for smooth in (0, 176):
            starts += [held | {"smooth": smooth, "every": every, "cloud_fade": 240} for every in (2, 6)]
            if self.listen:
                doubt = {"smooth": smooth, "cloud_fade": 240, "cloud_keep": 128}
                starts += [doubt | {"doubt": 768}, doubt | {"doubt": 921, "rest": 3}]
                starts += [doubt | {"doubt": 820, "shift": 512, "rest": 2, "cloud_fade": 250}]
        for smooth, shares in ((0, (0.3, 0.6)), (128, (0.45, 0.6)), (176, (0.3, 0.45, 0.6))):
            starts += [held | {"smooth": smooth, "move": steps(share)} for share in shares]
        starts += [held | {"smooth": 208, "move": steps(0.3), "jump": steps(1)}]
        return starts

    def improve(self, start: Trial, steps: int) -> Trial:
        return climb(self.trials, start, self._ladders(start.settings), self.merit, steps)

    def around(self, trial: Trial, reach: int) -> list[Trial]:
        """The same settings at lower and higher cost."""
        settings = trial.settings
        key = next((key for key in ("move", "every", "doubt") if settings[key]), "threshold")
        ladder = self._ladders(settings).get(key, ())
        return self.trials.run(
            [settings | {key: rung} for rung in rungs_beside(ladder, settings[key], reach)]
        )

    def settings(self, *layers: Mapping[str, Any]) -> Settings:
        """Full settings: the defaults, `layers`, the site's pins, and as many passes as the round holds."""
        network = self.trials.network
        settings = self.trials.complete("tally", bits=4 if network["classes"] > 8 else 8)
        for layer in layers:
            settings |= layer
        if not self.listen:
            settings |= {"trust": 0, "first": 0, "doubt": 0, "shift": 0, "fade": 256}
        return fitted(network, settings | {"listen": self.listen, "passes": 3}, self.pinned)

    def _ladders(self, settings: Settings) -> Ladders:
        ladders: dict[str, Any] = dict(_SPEAKING)
        ladders |= _LISTENING if self.listen else {"confidence": _LISTENING["confidence"]}
        if max(self.trials.network["prior"]) < 4:
            del ladders["prior"]
        if offloads(settings):
            ladders |= _ANSWERS | {key: rungs for key, rungs in _TRIGGERS.items() if settings[key]}
            for minor in ("first", "confidence"):
                ladders.pop(minor, None)
            if settings["doubt"] or settings["shift"]:
                ladders["rest"] = _REST
        return {key: rungs for key, rungs in ladders.items() if key not in self.pinned}


def fitted(network: dict[str, Any], settings: Settings, pinned: Mapping[str, Any] | None = None) -> Settings:
    """With shorter rows and fewer passes, as far as the round needs that."""
    settings = settings | dict(pinned or {})
    for shorter in ({"bits": 4}, {"passes": 2}, {"passes": 1}) if "radio" in network else ():
        if share_of_round(network | {"policy": settings | {"watch": 1, "qualm": 1}}) > 1:
            settings |= shorter | dict(pinned or {})
    return settings


def imitation(cloud: Settings) -> dict[str, Any]:
    """The settings with which tally does just what the `cloud` baseline does."""
    return NO_OFFLOAD | {
        "gain": 0,
        "every": cloud["every"],
        "smooth": cloud["smooth"],
        "jump": 0,
        "prior": cloud["prior"],
        "cloud_gain": 256,
        "cloud_keep": cloud["keep"],
        "cloud_cap": cloud["cap"],
        "cloud_fade": 256,
    }
