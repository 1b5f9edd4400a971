"""Adds a range with the module, line and phase around each matched call, and then drops the marked step.

To the rest of the linker, the timed steps then look as if they had been marked.
"""

import numpy as np
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.parse.arrays import take
from pyprof.parse.dialects.labels import Label
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.marked_step.arguments import borrow_arguments
from pyprof.parse.link.marked_step.calls import Calls
from pyprof.parse.link.marked_step.matching import LINE, Match
from pyprof.parse.link.notes import moments
from pyprof.parse.link.scopes.attribution import Attributor


def borrow_from_marked_step(host: HostRanges, warnings: Warnings) -> bool:
    """Borrow what can be borrowed. Returns whether there was a marked step with unmarked steps after it."""
    timed = moments(host, "timed")
    if not len(timed):
        return False
    calls = Calls(host, int(timed[0]))
    match = Match(host, calls)
    if message := match.complaint():
        warnings.add(message)
    borrow_arguments(host, calls, match)
    _borrow_places(host, calls, match)
    _blank_calls_that_did_not_run(host, calls, match)
    host.drop_before(int(timed[0]))
    return bool((calls.is_twin & ~calls.is_marked).sum() < len(match.tokens))


def with_borrowed_flags(rows: pl.DataFrame, attributor: Attributor) -> pl.DataFrame:
    """A row is `matched` if its arguments are borrowed. A borrowed module or line changes no figure."""
    borrowed = attributor.host.per_label(lambda label: label.borrowed)
    if not borrowed.any():
        return rows
    ids = pl.Series(np.flatnonzero(borrowed[attributor.ops.track.label])).implode()
    uses = rows.select("calls").with_row_index().explode("calls").filter(pl.col("calls").is_in(ids))
    return rows.with_columns(
        matched=pl.col("matched") | pl.int_range(pl.len(), dtype=pl.UInt32).is_in(uses["index"].implode())
    )


def _borrow_places(host: HostRanges, calls: Calls, match: Match) -> None:
    tokens, track = match.tokens, calls.track
    sources = np.stack([match.label_for(fact, tokens) for fact in range(4)], axis=1)
    distinct, numbers = np.unique(sources, axis=0, return_inverse=True)
    places = []
    for path, stack, line, phase in (
        [host.labels[n] if n >= 0 else Label() for n in row] for row in distinct
    ):
        places.append(
            Label(path=path.path, module=path.module, stack=stack.stack or line.stack[-1:], phase=phase.phase)
        )
    host.add(
        track.thread[tokens], track.start[tokens], track.end[tokens], host.new_labels(places)[numbers.ravel()]
    )


def _blank_calls_that_did_not_run(host: HostRanges, calls: Calls, match: Match) -> None:
    idle = match.tokens[take(calls.did_not_run, match.donors[LINE, match.tokens], False)]
    host.relabel(calls.track.counter[idle], np.repeat(host.new_labels([Label()]), len(idle)))
