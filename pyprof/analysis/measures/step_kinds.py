"""Steps whose times fall into separate bands, which no mean describes, and what sets the bands apart."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from pyprof.analysis.process import Process
from pyprof.analysis.rows import IS_COMMUNICATION, TIME, shared_times
from pyprof.model.rounds import BAND_GAP

MOST_BANDS = 4  # with more, the times are scattered, and no kinds of step
NOTABLE_SHARE = 0.1  # of the difference between two bands
CAUSES_KEPT = 3  # as many as fit one sentence


class Cause(NamedTuple):
    """Something on which the slowest kind of step spends more time than the fastest."""

    name: str  # an op, or a field of `Idle`
    is_idle: bool
    extra_ns: int  # in one step


def bands(times: Mapping[int, int]) -> list[list[int]]:
    """The step numbers of each kind of step, fastest first. It is empty unless the times form distinct bands."""
    ordered = sorted(times, key=times.__getitem__)
    found = [ordered[:1]]
    for faster, slower in pairwise(ordered):
        if times[slower] > BAND_GAP * times[faster]:
            found.append([])
        found[-1].append(slower)
    return list(map(sorted, found)) if 1 < len(found) <= min(MOST_BANDS, len(ordered) - 1) else []


def causes(rank: Process) -> list[Cause] | None:
    """What differs between one rank's kinds of step, the largest part first."""
    times = dict(rank.counted.select("step", "time").iter_rows())
    if not (kinds := bands(times)):
        return None
    fast, slow = (sum(times[number] for number in kind) / len(kind) for kind in (kinds[0], kinds[-1]))
    extra = _parts(rank, kinds[-1]) - _parts(rank, kinds[0])
    largest = extra.most_common(CAUSES_KEPT)
    return [Cause(*part, ns) for part, ns in largest if ns >= NOTABLE_SHARE * (slow - fast)]


def _parts(rank: Process, numbers: list[int]) -> Counter[tuple[str, bool]]:
    """The time of each op and cause of idling, in one such step on one device."""
    chosen = pl.col("step").is_in(numbers)
    name = pl.coalesce("op", "short_name", "kernel")
    rows = rank.rows.lazy().filter(chosen)
    others = rows.filter(~IS_COMMUNICATION).group_by(name, maintain_order=True).agg(TIME).collect()
    talks = rows.filter(IS_COMMUNICATION).select(name, "start", "duration", "device").collect()
    both = pl.concat([others, talks.select("op", shared_times(talks))])
    ops = both.group_by(pl.col("op").cast(pl.String).fill_null("unnamed work"), maintain_order=True).agg(TIME)
    parts = {(op, False): ns for op, ns in ops.iter_rows()}
    if gaps := rank.gaps_in(rank.counted.filter(chosen)):
        parts |= {(cause, True): ns for cause, ns in asdict(gaps.idle).items()}
    return Counter({part: ns // (len(numbers) * rank.devices) for part, ns in parts.items()})
