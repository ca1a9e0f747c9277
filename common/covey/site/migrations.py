"""Carries tally's settings forward from site files and bundles of version 1."""

from collections.abc import Mapping
from typing import Any

from covey.node.belief import CERTAIN
from covey.node.contracts import Settings
from covey.node.policies.tally.contracts import ConfidenceModel

# Each is now fixed, or belonged to a mechanism that is gone.
RETIRED = (
    *("rows", "first", "shift", "rest", "jump", "largest", "cloud_keep", "cloud_cap"),
    *("watch", "aside", "states", "conflict", "qualm"),
)
_LEARNT = ("without_cloud", "frozen", "stale", "usual", "patience", "familiar", "trained", "calibration")
_DOUBT_FOR_SHIFT = 820
_CLOUDS_SHARE = 0.2
_NO_LIMIT = 1 << 20


def current_settings(old: Mapping[str, Any], listen: bool) -> Settings:
    settings = {name: old[name] for name in old if name not in RETIRED}
    if listen and old.get("shift") and not any(old.get(trigger) for trigger in ("doubt", "every", "move")):
        settings["doubt"] = _DOUBT_FOR_SHIFT  # so that a site that offloaded still does
    return settings


def manifest_from_1(old: Mapping[str, Any]) -> dict[str, Any]:
    weights = [node["weight"] for node in old["nodes"]]
    policies = dict(old["policies"])
    for name in {"tally", "tally-quiet"} & set(policies):
        policies[name] = _planned(policies[name], weights, len(old["classes"]))
    pins = old["site"]["policy"]
    if pins["name"] == "tally" and not pins["listen"]:  # these never offloaded, and are now refused
        pins = {name: value for name, value in pins.items() if name not in ("doubt", "shift")}
    return {**old, "version": 2, "site": old["site"] | {"policy": pins}, "policies": policies}


def _planned(old: Settings, weights: list[float], classes: int) -> Settings:
    if old.get("without_cloud") and not old["gain"]:
        # Its nodes spoke only once the cloud was gone. Now they always do, and the cloud outweighs them.
        old = old | old["without_cloud"] | {"cloud_gain": 4096}
    listen = old.get("listen", True)
    old = old if listen else old | {"doubt": 0}
    settings = current_settings({name: value for name, value in old.items() if name not in _LEARNT}, listen)
    settings["frozen_after"] = [[rounds] * classes for rounds in old.get("frozen", [])]
    if old.get("calibration"):
        # Nothing was learnt about missing nodes, so each takes its share of the confidence above chance.
        shares = [weight / (sum(weights) or 1) for weight in weights] + [_CLOUDS_SHARE]
        chance = CERTAIN // classes
        tops = [round(CERTAIN - share * (CERTAIN - chance)) for share in shares]
        settings["confidence_model"] = ConfidenceModel(
            lead=old["calibration"],
            without=[[[0, 0], [chance, chance], [CERTAIN, top]] for top in tops],
            quiet_rounds=_NO_LIMIT,
            usual=[],
            agreements=[],
            if_wrong=[],
            mismatch_sure=0,
            mismatch_usual=0,
            mismatch_max=None,
        )
    return settings
