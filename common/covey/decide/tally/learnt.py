"""Refuses learnt tables of the wrong shape, as `contracts` gives it."""

from binascii import unhexlify

from covey.decide.curves import are_numbers, is_curve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from covey.node.contracts import Network
    from covey.node.policies.tally.contracts import ConfidenceModel, TallySettings

_NUMBER_MAX = 1 << 20


def check(network: "Network", settings: "TallySettings") -> None:
    for name, fits in (("frozen_after", _limits_fit), ("confidence_model", _model_fits)):
        try:
            if not settings[name] or fits(settings[name], network["nodes"], network["classes"]):  # type: ignore[literal-required]
                continue
        except (KeyError, TypeError, ValueError):
            pass
        raise ValueError(name + " is not a table for these nodes; leave it to training")


def _limits_fit(limits: "list[list[int]]", nodes: int, classes: int) -> bool:
    return len(limits) == nodes and all(
        len(own) in (0, classes) and are_numbers(own, -(1 << 29), 1 << 29) for own in limits
    )


def _model_fits(model: "ConfidenceModel", nodes: int, classes: int) -> bool:
    usual, agreements = model["usual"], model["agreements"]
    counts = [model["quiet_rounds"], 0 if model["mismatch_max"] is None else model["mismatch_max"]]
    signed = [model["mismatch_sure"], model["mismatch_usual"]]
    signed += [own["healthy"] for own in agreements] + [own["wrong"] for own in agreements]
    return (
        len(model["without"]) == nodes + 1
        and len(usual) == len(agreements) == len(model["if_wrong"]) in (0, nodes)
        and all(map(is_curve, [model["lead"]] + model["without"] + model["if_wrong"]))
        and all(len(unhexlify(own["rows"])) == classes * classes for own in usual)  # viper checks no bounds
        and are_numbers([own["spread"] for own in usual], 1, _NUMBER_MAX)
        and are_numbers(signed, -_NUMBER_MAX, _NUMBER_MAX)
        and are_numbers(counts, 0, _NUMBER_MAX)
    )
