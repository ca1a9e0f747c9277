"""The values that the settings of `tally` and the baselines may take. Beyond them, viper would overflow."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Least, most, and the settings to which that applies.
_RANGES = (
    (0, 1, "repeat watch"),
    (1, 3, "passes"),
    (1, 8, "rows states"),
    (0, 255, "smooth move jump margin trust qualm"),
    (1, 255, "cap cloud_cap rest"),
    (0, 256, "keep fade cloud_keep cloud_fade weighted"),
    (0, 1025, "threshold first confidence doubt shift unknown"),
    (0, 4096, "gain cloud_gain prior conflict"),
    (0, 65535, "every largest aside"),
)


def check(settings: "dict[str, Any]") -> None:
    for least, most, names in _RANGES:
        for name in names.split():
            value = settings.get(name, least)
            if not (isinstance(value, int) and least <= value <= most):
                raise ValueError("%s is %r: give a whole number from %d to %d" % (name, value, least, most))
    if settings.get("bits", 8) not in (4, 8):
        raise ValueError("bits is %r: give 4 or 8" % settings["bits"])
