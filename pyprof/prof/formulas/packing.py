"""Attention over sequences that are packed end to end. A trace shows their number and total, and often the longest."""

from collections.abc import Callable
from typing import NamedTuple

from pyprof.model.signature import Value
from pyprof.prof.cost import SizeIsData
from pyprof.prof.ops.call import Call

EQUAL_LENGTHS = "its sequences are equally long, which gives the least work; the trace lacks their lengths"
_ONE_LONG = "all sequences but the longest are equally long, which gives the least work; the trace lacks their lengths"
_WIDEST_DOUBT = 3  # If the work could be this many times the least, the least is no figure to act on.
_SLIGHT_DOUBT = 1.05


class Side(NamedTuple):
    """The queries or the keys of all sequences."""

    total: int
    longest: Value


def packed_pairs(call: Call, count: int, queries: Side, keys: Side, pairs: Callable[[int, int], int]) -> int:
    """The least sum of `pairs` over `count` sequences that the recorded lengths allow."""
    equal = count * pairs(queries.total // count, keys.total // count)
    if count == 1:
        return equal
    if not (isinstance(queries.longest, int) and isinstance(keys.longest, int) and queries.longest > 0):
        call.assume(EQUAL_LENGTHS)
        return equal
    long_queries, long_keys = min(queries.longest, queries.total), min(keys.longest, keys.total)
    if count * long_queries < queries.total or count * long_keys < keys.total:
        raise SizeIsData("its tensors are padded beyond its sequences, whose lengths the trace lacks")
    other_queries, other_keys, others = queries.total - long_queries, keys.total - long_keys, count - 1
    # A length that leaves no token for the other sequences is only a limit that the caller set.
    is_reached = other_queries >= others and other_keys >= others
    least = equal
    if is_reached:
        least = pairs(long_queries, long_keys) + others * pairs(other_queries // others, other_keys // others)
    full, rest = divmod(queries.total, long_queries)
    most = full * pairs(long_queries, long_keys) + pairs(rest, rest * long_keys // long_queries)
    if most > _WIDEST_DOUBT * least:
        raise SizeIsData(
            "the trace lacks its sequences' lengths, and they may differ too much to tell its work"
        )
    if most > _SLIGHT_DOUBT * least:
        call.assume(_ONE_LONG if is_reached else EQUAL_LENGTHS)
    elif most > least:
        call.note("the sequences' lengths follow from their total and the longest")
    return least
