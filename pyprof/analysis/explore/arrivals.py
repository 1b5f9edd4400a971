"""Which rank came last to each collective in a rank's timeline."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from pyprof.analysis.measures.collective_matching import SequenceKey, Sequences, collective_places
from pyprof.analysis.process import Process, ProcessKey
from pyprof.analysis.rows import END

ARRIVALS = {"start": pl.Int64, "end": pl.Int64, "last": pl.String, "transfer": pl.Int64}
CollectiveTimes = dict[SequenceKey, pl.DataFrame]  # the `start` and `end` of each in a sequence


def collective_times(rank: Process) -> CollectiveTimes:
    rows: dict[SequenceKey, list[int]] = {}
    for row, (key, _) in collective_places(rank).items():
        rows.setdefault(key, []).append(row)
    times = rank.rows.select("start", end=END)
    return {key: times[own] for key, own in rows.items()}


def arrivals_of(
    rank: ProcessKey, times: Mapping[SequenceKey, pl.DataFrame], job: Sequences
) -> Iterator[pl.DataFrame]:
    """Tables of ARRIVALS, for the collectives that were matched with those of the job's other ranks."""
    for key, own in times.items():
        for sequence in job.get(key, ()):
            if sequence.is_matched and any(member.key == rank for member in sequence.members):
                names = np.array([member.name for member in sequence.members])
                yield own.with_columns(last=names[sequence.last], transfer=sequence.shortest)
