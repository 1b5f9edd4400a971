"""The range of a predicted time, from the errors that were measured on its kinds of work.

A *spread* is the logarithm of the factor within which four in five predictions came of the measured time.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from pyprof.model.device import Device
from pyprof.prof.datafiles import load_data
from pyprof.prof.hardware.constants import family_of
from pyprof.prof.hardware.demands import CROSSES_A_LINK, form_of
from pyprof.prof.hardware.devices import completed
from pyprof.prof.hardware.roofline import rate_type_of

# Kinds that no table of rows shows. The caller adds their times to what `time_by_kind` gives.
HOST = "the host's time"
OVERLAP = "the overlap of communication"
IN_A_NODE = "collectives in a node"
BETWEEN_NODES = "collectives between nodes"

COMPILED = "compiled kernels"
UNPRICED = "kernels without a formula"
COPIES = "copies to and from the host"
ATTENTION, ATTENTION_BACKWARD = "attention", "attention's backward pass"
ELEMENTWISE, OTHER = "element-wise kernels", "norms, pools and reductions"
_PRODUCT_KINDS = {
    **dict.fromkeys(("float16", "bfloat16"), "16-bit"),
    "float8": "8-bit",
    "float4": "4-bit",
    "tf32": "TF32",
}

# Nothing measures these, so their spreads are assumed. A host can be half or twice as fast, a network may be shared,
# and of the communication that should be hidden only a part is likely to show. Attention's backward pass was
# only fitted to whole runs, whose spread has most of its error.
_ASSUMED = {HOST: 0.7, UNPRICED: 0.7, COPIES: 0.7, BETWEEN_NODES: 0.5, OVERLAP: 0.1, ATTENTION_BACKWARD: 0.2}
_OTHERWISE_ASSUMED = 0.35
_WORTH_NAMING = 0.02  # An unchecked kind is named if it could move the time by this share.


class KindErrors(Struct, frozen=True):
    """The spreads of single kernels of one kind."""

    gpus: dict[str, float]  # on GPUs with timings of their own, for shapes that the fit had not seen
    families: list[str]  # those in which some GPU has timings of the kind, alone or within whole runs
    sibling: float  # on a GPU that the fit had not seen, but of such a family
    stranger: float  # on a GPU of a family that the fit had not seen


class Errors(Struct, frozen=True):
    step: float  # the spread of whole runs, which is the least that a step has
    # Some published runs that train transformers had a slower attention kernel than torch's. All such runs took longer
    # than predicted by about this logarithm times attention's share of the step, and their spread is about that.
    attention_lag: float
    training: float
    carried: float  # that of traces carried to another GPU
    kinds: dict[str, KindErrors]


class TimeRange(NamedTuple):
    """Four in five measured times lie between `low_ns` and `high_ns`."""

    low_ns: int
    high_ns: int
    unchecked: tuple[
        str, ...
    ]  # the kinds of work that widen it because they were never checked, largest first


@cache
def shipped_errors() -> Errors:
    return load_data("hardware/errors.yaml", Errors)


def time_by_kind(rows: pl.DataFrame) -> dict[str, float]:
    """The summed `duration` of priced rows by kind of work. Collectives are left to the caller."""
    own = rows.filter(pl.col("category").ne_missing("communication"))
    keys = ("category", "dtype", "basis", "params", "dir")
    sums = own.group_by(*keys, crosses=CROSSES_A_LINK).agg(pl.col("duration").sum())
    times = defaultdict[str, float](float)
    for category, dtype, basis, params, direction, crosses, time in sums.iter_rows():
        if crosses:
            times[COPIES] += time
        elif (category or "").startswith("triton"):
            times[COMPILED] += time
        elif basis in (None, "none"):
            times[UNPRICED] += time
        else:
            times[_kind_of(form_of(category), dtype, params or "", direction == "bprop")] += time
    return dict(times)


def _kind_of(form: str, dtype: str | None, params: str, is_backward: bool) -> str:
    rate_type = rate_type_of(dtype) or "float32"
    if form == "product":
        is_grouped = params.startswith(("G=", "E=", "T="))
        return "experts" if is_grouped else f"{_PRODUCT_KINDS.get(rate_type, rate_type)} products"
    if form == "attention":
        if rate_type in ("float32", "tf32", "float64"):
            return "float32 attention"
        return ATTENTION_BACKWARD if is_backward else ATTENTION
    return {"conv": "convolutions", "stream": ELEMENTWISE}.get(form, OTHER)


def attention_share(kinds: Mapping[str, float], time_ns: float) -> float:
    return min((kinds.get(ATTENTION, 0) + kinds.get(ATTENTION_BACKWARD, 0)) / max(time_ns, 1), 1)


def range_of(
    time_ns: float,
    kinds: Mapping[str, float],
    device: Device,
    carried: bool = False,
    errors: Errors | None = None,
) -> TimeRange:
    """`kinds` has the time of each kind of work within `time_ns`. Their sum may be more, where they overlap.

    The kinds' errors are taken to be independent. A trace that is `carried` from another GPU has measured its own
    copies and its compiled kernels.
    """
    errors, device = errors or shipped_errors(), completed(device)
    family = family_of(device).name
    checked, unchecked = [], dict[str, float]()
    for kind, kind_ns in kinds.items():
        if kind_ns <= 0 or time_ns <= 0 or (carried and kind == COPIES):
            continue
        share = min(kind_ns / time_ns, 1)
        known = errors.kinds.get(ELEMENTWISE if carried and kind == COMPILED else kind)
        if known is None:
            unchecked[kind] = share * _ASSUMED.get(kind, _OTHERWISE_ASSUMED)
        elif family in known.families:
            checked.append(share * known.gpus.get(device.name, known.sibling))
        else:
            unchecked[f"{kind} on {f'{family} GPUs' if family else 'this GPU'}"] = share * known.stranger
    least, lag = errors.carried if carried else errors.step, 0.0
    if kinds.get(ATTENTION_BACKWARD) and not carried:
        least, lag = errors.training, errors.attention_lag * attention_share(kinds, time_ns)
    factor = math.exp(math.hypot(max(math.hypot(*checked), least), *unchecked.values()))
    middle = time_ns * min(math.exp(lag), factor)
    named = sorted(
        (kind for kind in unchecked if unchecked[kind] >= _WORTH_NAMING), key=lambda kind: -unchecked[kind]
    )
    return TimeRange(round(middle / factor), round(middle * factor), tuple(named))
