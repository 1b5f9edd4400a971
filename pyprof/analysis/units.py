"""Numbers as people read them: three significant digits and a unit."""

import math

# The HTML report formats the sums that it adds up itself, so its script is sent these tables.
TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "us"))
PREFIXES = ((1e18, "E"), (1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))
DECIMALS = ((9.995, 2), (99.95, 1))  # below each limit, the decimals that give three digits
ROUNDS_UP = 0.9995  # from this share of a unit, three digits round to the whole unit
ROUNDS_TO_ZERO = 0.0005  # a smaller share would print as 0.0%
WHOLE_COUNTS_FROM = 100  # such a count has three digits without a fraction


def _digits(value: float) -> str:
    decimals = next((decimals for limit, decimals in DECIMALS if abs(value) < limit), 0)
    return f"{value:,.{decimals}f}"


def duration(ns: float | None) -> str:
    if ns is None:
        return "-"
    for scale, unit in TIME_UNITS:
        if abs(ns) >= scale * ROUNDS_UP:
            return f"{_digits(ns / scale)} {unit}"
    return f"{round(ns)} ns" if round(ns) else "0"


def amount(value: float | None, unit: str = "") -> str:
    """Formats a value with a decimal prefix, such as `1.20 GB`."""
    if value is None:
        return "-"
    for scale, prefix in PREFIXES:
        if abs(value) >= scale * ROUNDS_UP:
            return f"{_digits(value / scale)} {prefix}{unit}"
    return f"{round(value)} {unit}".rstrip()


def percent(share: float | None) -> str:
    """Formats a share, and never rounds a part to 0% or to 100%."""
    if share is None or not math.isfinite(share):
        return "-"
    if 0 < share < ROUNDS_TO_ZERO:
        return "<0.1%"
    if ROUNDS_UP <= share < 1:
        return ">99.9%"
    return f"{share:.0%}" if share in (0, 1) else f"{share:.1%}"


def share_of(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def counted(count: float, noun: str) -> str:
    """Formats a count with its noun, such as `1 step`, `1,200 steps` or `3 copies`."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number(count)} {noun if count == 1 else plural}"


def number(count: float) -> str:
    """A count, which can be a fraction when it is per step."""
    return f"{count:,.0f}" if count >= WHOLE_COUNTS_FROM or count == int(count) else f"{count:.3g}"


def estimate(value: float) -> str:
    """A predicted figure without a unit, such as `80,800`. More than three digits would claim too much."""
    rounded = float(f"{value:.3g}")
    return _digits(rounded) if rounded >= 1 else f"{rounded:g}"
