"""Waits that name no stream, among many streams. Times are microseconds."""

import json

import pytest

from tests.analysis.programs import simulate, write_traces

US = 1000


def gathering(streams):
    """Each stream computes, a later one for longer. Then the first waits for them all, and goes on."""
    program = [("kernel", 0, "first", 50), ("kernel", 0, "first", 50)]
    for stream in range(1, streams):
        program += [("kernel", stream, f"part{stream}", 1000 + 100 * stream), ("record", stream, stream)]
    program += [("wait", 0, stream) for stream in range(1, streams)]
    return [*program, ("kernel", 0, "last", 500)]


@pytest.mark.parametrize("streams", [3, 40])
def test_the_next_longest_stream_limits_what_a_faster_one_gains(cli, tmp_path, monkeypatch, streams):
    monkeypatch.setattr("tests.analysis.programs.STREAMS", range(streams))
    programs, longest = [gathering(streams)], f"part{streams - 1}"
    write_traces(simulate(programs), tmp_path, with_details=False)
    predicted = json.loads(cli("predict", tmp_path, "--json", f"--faster=kernel={longest}:10").stdout)
    (changed,) = simulate(programs, {longest: 10})
    assert predicted["span_ns"] == pytest.approx(changed.span * US, rel=0.005)
