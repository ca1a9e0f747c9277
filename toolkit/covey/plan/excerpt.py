"""Cuts a replay down to the rounds that planning has time for."""

import numpy as np

from covey.data.replay import Replay

_STRETCH = 250  # rounds; long enough that starting afresh costs little


def excerpt(replay: Replay, rounds: int) -> Replay:
    """About `rounds` rounds in evenly spread stretches."""
    if rounds >= len(replay):
        return replay
    count = min(max(1, rounds // _STRETCH), 16)
    length, stride = rounds // count, len(replay) // count
    # Each stretch lies elsewhere in its share, so that data that repeats is not always cut at one phase.
    starts = [i * stride + int((i * 0.618 % 1) * (stride - length)) for i in range(count)]
    return replay.take(np.concatenate([np.arange(start, start + length) for start in starts]))
