"""Recordings that should be made again, and uneven ones that should not. Times are milliseconds."""

import pytest

from pyprof.analysis.measures.disturbance import Disturbance
from tests.analysis.made import US, host, kernel, step, summary, text_of

MS = 1000


def run(works, waits=None, activity=None, flops=None, true=None):
    """Each step waits, in a call of that activity if one is given, and then runs one kernel."""
    rows, hosts, marks, now = [], [], [], 0
    for number, work in enumerate(works):
        at = now + (waits[number] if waits else 0) * MS
        rows.append(kernel(at, work * MS, step=number, flops=flops[number] if flops else 1))
        if activity:
            hosts.append(host(activity, now, at))
        marks.append(step(number, now, now := at + work * MS))
    return summary(rows, hosts, marks, facts=true and {"unrecorded_step_ns": [true * MS * US] * 3})


@pytest.mark.parametrize(
    "result",
    [run([10, 25, 31, 10, 11]), run([10] * 5, waits=[0, 0, 40, 0, 0]), run([40] * 3, true=10)],
    ids=["slow kernels", "a stalled host", "far from the true step"],
)
def test_a_disturbed_recording_says_to_record_again(result):
    assert result[Disturbance] and "Record again" in text_of(result)


@pytest.mark.parametrize(
    "result",
    [
        run([10, 11, 12, 10, 11]),
        run([10, 25, 31, 10, 11], flops=[10, 25, 31, 10, 11]),
        run([10] * 5, waits=[0, 0, 40, 0, 0], activity="data"),
        run([10] * 6, waits=[0, 0, 40, 0, 0, 40]),
        run([20] * 3, true=10),
    ],
    ids=["noise", "more work", "a slow loader", "periodic logging", "the recording's overhead"],
)
def test_steps_that_differ_for_a_reason_are_no_disturbance(result):
    assert result[Disturbance] is None
