"""How far several judges agree."""

from __future__ import annotations

from collections.abc import Iterable


def krippendorff_alpha(units: Iterable[tuple[int, int]]) -> float | None:
    """For pass or fail, from each unit's (passes, ratings). 1 is full agreement and 0 is chance.

    None where it is undefined: no unit has two ratings, or all the ratings are the same.
    """
    pairable = [(k, n) for k, n in units if n >= 2]
    passes, ratings = sum(k for k, _ in pairable), sum(n for _, n in pairable)
    if passes in (0, ratings):
        return None
    observed = sum(k * (n - k) / (n - 1) for k, n in pairable)
    return 1 - observed * (ratings - 1) / (passes * (ratings - passes))
