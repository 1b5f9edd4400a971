"""The timeline of a run with shapes only, against a loop that moves a host and a GPU along."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from pyprof.pretend.protocol import Call, Run
from pyprof.pretend.tables.timeline import LAUNCH_NS, timeline_of


@given(st.lists(st.tuples(st.integers(0, 5 * LAUNCH_NS), st.booleans(), st.booleans()), min_size=1))
def test_it_is_that_of_the_obvious_simulation(launches):
    host = gpu = 0
    expected = []
    for duration, waits, is_after_synchronise in launches:
        host = (max(host, gpu) if is_after_synchronise else host) + LAUNCH_NS
        gpu = max(host, gpu) + duration
        expected.append((host, gpu - duration, gpu))
        host = gpu if waits else host

    places = range(len(launches))
    run = Run(
        calls=[Call(0, True, waits=waits) for _, waits, _ in launches],
        waits=[place for place in places if launches[place][2]],
    )
    durations = pl.DataFrame({"call": places, "duration": [each[0] for each in launches]})
    timeline = timeline_of(run, pl.DataFrame({"call": places, "place": places}), durations)
    assert timeline.select("launched", "start", "end").rows() == expected
