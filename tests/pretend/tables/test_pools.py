"""What the allocator reserves, against sums by hand from the rules that torch documents."""

import polars as pl
import pytest

from pyprof.pretend.protocol import UNKNOWN, Call, Run, Sync
from pyprof.pretend.tables.allocator import reserved_for
from pyprof.pretend.tables.pools import pool_sizes, with_pools
from tests.pretend.tables.test_timeline import packed, timed

MIB = 2**20


@pytest.mark.parametrize(
    ("changes", "reserved"),
    [
        ([(1, 0.5), (2, 1)], 2),  # Small blocks share a segment of 2 MiB.
        ([(1, 4), (2, 9), (3, 0.5)], 22),  # Middling ones share one of 20 MiB, which small ones can't use.
        ([(1, 101), (1, -101), (2, 200)], 302),  # A segment is rounded up, and never grows.
        ([(1, 100), (1, -100), (2, 40), (3, 40), (2, -40), (4, 60)], 160),  # The free 60 MiB are in two gaps.
        ([(1, 100), (1, -100), (2, 40), (3, 40), (2, -40), (3, -40), (4, 100)], 100),  # Neighbours join.
        ([(1, 50), (2, 50), (1, -50), (2, -50), (3, 100)], 200),  # Segments don't.
    ],
)
def test_the_allocator(changes, reserved):
    assert reserved_for((block, int(size * MIB)) for block, size in changes) == reserved * MIB


@pytest.mark.parametrize(("other_streams_ns", "reserved"), [(5, 100), (1000, 200)])
def test_a_block_is_not_used_again_while_another_stream_may_need_it(other_streams_ns, reserved):
    run = Run(
        calls=[Call(0, True, stream=stream) for stream in (1, 0, 0, 0)],
        syncs=packed((1, Sync.RECORD, 1, UNKNOWN)),
        deferred=[(1, 0)],
    )
    sizes = [100 * MIB, -100 * MIB, 100 * MIB]
    events = pl.DataFrame({"launches_before": [0, 1, 3], "block": [1, 1, 2], "bytes": sizes, "stream": 0})
    pooled = with_pools(run, events, timed(run, [other_streams_ns, 1, 1, 1], 10))
    assert pool_sizes(run, pooled, None).rows() == [(0, reserved * MIB)]
