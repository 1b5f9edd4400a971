"""The timeline of a run with shapes only, against a plain loop and against sums by hand."""

import struct

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from pyprof.pretend.protocol import SYNC, UNKNOWN, Call, Run, Sync
from pyprof.pretend.tables.durations import LAUNCH_NS
from pyprof.pretend.tables.timeline import timeline_of


def packed(*syncs):
    return bytearray(b"".join(struct.pack("=" + "".join(SYNC.values()), *sync) for sync in syncs))


def timed(run, durations, host_ns=LAUNCH_NS, sm_shares=None):
    """Each call is launched once. One that takes a share of the SMs is a collective."""
    places, sm_shares = range(len(durations)), sm_shares or [0.0] * len(durations)
    table = pl.DataFrame({"call": places, "duration": durations, "sm_share": sm_shares})
    table = table.with_columns(
        host_ns=pl.lit(host_ns, pl.Int64), compute=pl.col("sm_share") == 0, is_chunked=False
    )
    return timeline_of(run, pl.DataFrame({"call": places, "place": places}), table)


@given(
    st.lists(st.tuples(st.integers(0, 5 * LAUNCH_NS), st.booleans(), st.booleans()), min_size=1),
    st.booleans(),
)
def test_one_stream_is_that_of_the_obvious_simulation(launches, records_an_event):
    host = gpu = 0
    expected = []
    for duration, waits, is_after_synchronise in launches:
        host = (max(host, gpu) if is_after_synchronise else host) + LAUNCH_NS
        gpu = max(host, gpu) + duration
        expected.append((host, gpu - duration, gpu))
        host = gpu if waits else host

    run = Run(
        calls=[Call(0, True, waits=waits) for _, waits, _ in launches],
        waits=[place for place, launch in enumerate(launches) if launch[2]],
        syncs=packed((0, Sync.RECORD, 0, UNKNOWN)) if records_an_event else packed(),
    )
    timeline = timed(run, [each[0] for each in launches])
    assert timeline.select("launched", "start", "end").rows() == expected


def test_a_collective_slows_the_kernel_beside_it_and_holds_back_what_waits_for_it():
    run = Run(
        calls=[Call(0, True, stream=stream) for stream in (0, 1, 0, 0)],
        syncs=packed(
            (1, Sync.RECORD, 0, UNKNOWN),
            (1, Sync.WAIT, 1, 0),
            (2, Sync.RECORD, 1, UNKNOWN),
            (3, Sync.WAIT, 0, 2),
        ),
    )
    short = timed(run, [100, 400, 1000, 50], 0, [0.0, 0.25, 0.0, 0.0])
    # In the collective's 400 ns, the kernel gets through 300 ns of its work.
    assert short.select("start", "end").rows() == [(0, 100), (100, 500), (100, 1200), (1200, 1250)]
    long = timed(run, [100, 4000, 300, 50], 0, [0.0, 0.25, 0.0, 0.0])
    assert long.select("start", "end").rows() == [(0, 100), (100, 4100), (100, 500), (4100, 4150)]


def test_kernels_on_two_streams_share_the_gpu():
    run = Run(calls=[Call(0, True, stream=stream) for stream in (0, 1)])
    assert timed(run, [100, 300], 0)["end"].to_list() == [200, 400]


def test_the_host_waits_only_for_the_work_before_an_event():
    run = Run(
        calls=[Call(0, True)] * 3, syncs=packed((1, Sync.RECORD, 0, UNKNOWN), (2, Sync.EVENT, UNKNOWN, 0))
    )
    assert timed(run, [100, 1000, 5], 10)["launched"].to_list() == [10, 20, 120]
