"""Gives a timed call the arguments of its marker in the marked step, where those say more than torch recorded.

Everything that torch did record must be the same in both calls.
"""

import numpy as np
import polars as pl
from msgspec import structs

from pyprof.parse.arrays import Flags, Ints, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.marked_step import signatures
from pyprof.parse.link.marked_step.calls import Calls
from pyprof.parse.link.marked_step.matching import LINE, Match

_CONTEXT = ["token", "node", "sizes"]
_UNMATCHED = -2
_CALLS_BEFORE, _CALLS_AFTER = (
    1,
    3,
)  # a hidden shape shows in the call that makes it, or in those that use the result


def borrow_arguments(host: HostRanges, calls: Calls, match: Match) -> None:
    donors = _donors(host, calls)
    if donors.is_empty():
        return
    asked = _asked(calls, match, donors["sizes"].to_numpy())
    # Like calls in one place are paired in order. If their counts differ, they are paired only if all are the
    # same.
    alike = donors.filter(pl.col("kind").n_unique().over(_CONTEXT) == 1).unique(_CONTEXT, keep="first")
    found = pl.concat(
        asked.join(table, on).select("row", "label", "gain", "is_steady")
        for table, on in ((donors, [*_CONTEXT, "count", "nth"]), (alike, _CONTEXT))
    ).unique("row", keep="first")
    gain = pl.col("gain")
    found = found.filter((gain == signatures.Gain.DETAILS.value) | ((gain > 0) & pl.col("is_steady")))
    host.relabel(found["row"].to_numpy(), found["label"].to_numpy())


def _donors(host: HostRanges, calls: Calls) -> pl.DataFrame:
    """The marked calls whose markers know more than torch, each with the label that a timed call would get."""
    markers = np.flatnonzero(calls.is_twin & calls.is_marked)
    natives = calls.track.parent[markers]
    distinct, pair = np.unique(
        calls.track.label[np.stack([natives, markers], 1)], axis=0, return_inverse=True
    )
    pairs = [(host.labels[native], host.labels[marker]) for native, marker in distinct]
    borrowers = (
        structs.replace(native, signature=marker.signature, device=marker.device, borrowed=True)
        for native, marker in pairs
    )
    lent = host.new_labels(borrowers, like=distinct[:, 0])[pair.ravel()]
    donors = pl.DataFrame(
        {
            "token": calls.token[natives],
            "node": calls.node[natives],
            "sizes": calls.sizes[natives],
            "label": lent,
            "gain": np.array([signatures.gain(*each) for each in pairs], np.int8)[pair.ravel()],
            "kind": host.numbered(lambda label: signatures.described(label.signature))[lent],
        }
    ).filter(pl.col("gain").max().over(_CONTEXT) > 0)
    return donors.with_columns(count=pl.len().over(_CONTEXT), nth=pl.int_range(pl.len()).over(_CONTEXT))


def _asked(calls: Calls, match: Match, sizes: Ints) -> pl.DataFrame:
    unmarked = ~(
        calls.flags(lambda label: label.ours) | calls.track.contains(calls.is_twin) | calls.is_marked
    )
    wanted = np.flatnonzero(np.isin(calls.sizes, sizes) & unmarked)
    token = calls.token[wanted]
    donor = take(match.donors[LINE], token)
    own = ("segment", "own_token", "node", "sizes")
    return pl.DataFrame(
        {
            "row": calls.track.counter[wanted],
            "segment": match.segment[wanted],
            "own_token": token,
            "token": np.where((token >= 0) & (donor < 0), _UNMATCHED, donor),
            "node": calls.node[wanted],
            "sizes": calls.sizes[wanted],
            "is_steady": _is_steady(calls, match, token, wanted),
        }
    ).with_columns(count=pl.len().over(own), nth=pl.int_range(pl.len()).over(own))


def _is_steady(calls: Calls, match: Match, token: Ints, wanted: Ints) -> Flags:
    """Whether the calls nearby have the marked step's shapes. Only then are the shapes that torch omits borrowed."""
    tokens = match.tokens
    changed = take(calls.sizes, match.donors[LINE, tokens]) != calls.sizes[tokens]
    so_far = np.append(0, np.cumsum(changed))
    place = np.searchsorted(tokens, token)
    nearby = (
        so_far[(place + 1 + _CALLS_AFTER).clip(max=len(tokens))]
        == so_far[(place - _CALLS_BEFORE).clip(0, len(tokens))]
    )
    in_step = ~np.isin(match.segment[wanted], match.segment[tokens[changed]])
    of_parameters = calls.track.is_inside(calls.flags(lambda label: label.phase == "optimizer"))[wanted]
    return np.where(token >= 0, nearby, in_step) | of_parameters
