"""How large a difference of two means can be by chance."""

import math
from statistics import NormalDist
from typing import NamedTuple

_EXACT_T = {1: 12.706, 2: 4.303, 3: 3.182}


class Sample(NamedTuple):
    size: int
    variance: float | None  # None for a single measurement


def t_quantile(freedom: float, probability: float = 0.975) -> float:
    """Student's t, by default for a two-sided 95% interval, for which it is accurate to 1%.

    The Cornish-Fisher series needs a freedom of 3. Below that, only the default probability is known.
    """
    if freedom < 3:
        low = max(1, int(freedom))
        return _EXACT_T[low] * (_EXACT_T[low + 1] / _EXACT_T[low]) ** max(freedom - low, 0)
    z = NormalDist().inv_cdf(probability)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def noise(old: Sample, new: Sample) -> float | None:
    """Half the width of Welch's 95% interval. A single measurement is taken to vary like the other side."""
    known = [sample for sample in (old, new) if sample.variance is not None]
    if not known:
        return None
    errors = [(known[0].variance if each.variance is None else each.variance) or 0.0 for each in (old, new)]
    errors = [variance / each.size for variance, each in zip(errors, (old, new), strict=True)]
    if not sum(errors):
        return 0.0
    freedom: float = known[0].size - 1
    if len(known) == 2:
        freedom = sum(errors) ** 2 / sum(
            error**2 / (each.size - 1) for error, each in zip(errors, known, strict=True)
        )
    return t_quantile(freedom) * math.sqrt(sum(errors))
