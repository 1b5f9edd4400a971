"""Step times that are alike are timed alike, and those that are not are kept apart."""

import pytest

from pyprof.analysis.measures.step_kinds import bands
from pyprof.analysis.measures.steps import Steps
from pyprof.report.data.records import summary_record
from tests.analysis.made import US, host, kernel, on_cpu, step, summary, text_of


@pytest.mark.parametrize(("starts", "lasts"), [(400, 800), (50, 300), (900, 950)])
def test_the_first_of_equal_steps_is_as_long_as_the_rest(starts, lasts):
    rows = [kernel(1000 * n + starts, lasts, step=n) for n in range(4)]
    result = summary(rows, steps=[step(n, 1000 * n, 1000 * n + 1000) for n in range(4)])
    assert result[Steps].timing.times_ns == (1000 * US,) * 4


@pytest.mark.parametrize("place", [on_cpu, list])
def test_a_background_threads_work_does_not_stretch_one_step_over_the_next(place):
    rows = [kernel(1000 * n + 10, 900, step=n, tid=1, path="net") for n in range(4)]
    rows.append(kernel(500, 2700, "add", step=0, tid=2, stream=9))
    result = summary(place(rows), steps=[step(n, 1000 * n, 1000 * n + 1000) for n in range(4)])
    assert result[Steps].timing.times_ns == (1000 * US,) * 4


def test_a_step_lasts_until_the_side_stream_of_its_backward_pass_is_done():
    rows = [kernel(3000 * n, 900, step=n, tid=1, path="net") for n in range(2)]
    rows += [kernel(3000 * n + 900, 2100, step=n, tid=2, stream=9, dir="bprop") for n in range(2)]
    result = summary(rows, steps=[step(n, 1000 * n, 1000 * n + 1000) for n in range(2)])
    assert result[Steps].timing.times_ns == (3000 * US,) * 2


def test_the_first_step_keeps_all_its_work():
    rows = [kernel(10 + 3000 * n, 3000, launched=100 * n + 5, step=n) for n in range(4)]
    result = summary(rows, steps=[step(n, 100 * n, 100 * n + 100) for n in range(4)])
    assert result[Steps].timing.times_ns == (3000 * US,) * 4


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ((100, 900, 104, 950), [[0, 2], [1, 3]]),
        ((100, 102, 101, 400), [[0, 1, 2], [3]]),
        ((100, 100, 300, 300, 900), [[0, 1], [2, 3], [4]]),
        ((100, 140, 190, 260), []),
        ((100, 200, 400), []),
        ((100, 900), []),
        ((), []),
    ],
)
def test_bands(times, expected):
    assert bands(dict(enumerate(times))) == expected


def two_kinds(slow_rows, slow_hosts):
    """Steps 0 and 2 take 100 us, and steps 1 and 3 take 400."""
    starts = (0, 100, 500, 600, 1000)
    rows = [kernel(starts[n], 100, step=n) for n in range(4)]
    rows += [row | {"step": n} for n in (1, 3) for row in slow_rows(starts[n] + 100)]
    hosts = [call for n in (1, 3) for call in slow_hosts(starts[n] + 100)]
    return summary(rows, hosts, [step(n, starts[n], starts[n + 1]) for n in range(4)])


def test_two_kinds_of_step_have_no_common_mean_in_the_headline():
    result = two_kinds(lambda at: [kernel(at, 200, "sort")], lambda at: [host("data", at + 200, at + 300)])
    text = text_of(result)
    assert "two kinds of step: 100 us +/- 0 in steps 0,2, and 400 us +/- 0 in steps 1,3." in text
    assert "The slow kind spends 200 us more in sort, 100 us more idle (loading data)." in text
    assert "250 us +/-" not in text
    assert [kind["steps"] for kind in summary_record(result)["step_kinds"]] == [[0, 2], [1, 3]]


def test_the_true_step_time_stands_beside_the_recorded_one():
    rows, marks = [kernel(0, 100, step=0)], [step(0, 0, 120)]
    text = text_of(summary(rows, steps=marks, facts={"unrecorded_step_ns": [100 * US] * 2}))
    assert "True step 100 us +/- 0 over 2 steps with no recording" in text
    assert "Recorded 120 us over 1 step, 1.20 times as long" in text


@pytest.mark.parametrize(
    ("times", "why"),
    [
        ([960], "the 1 step with no recording took 8.0 times as long as a recorded one"),
        ([180, 180, 180], "the 3 steps with no recording took 1.5 times as long as a recorded one"),
        ([100], "only 1 step was timed with no recording, and it may be warm-up"),
        ([110, 60], "the 2 steps with no recording had not settled"),
        ([130, 140], None),
    ],
)
def test_a_doubtful_true_step_is_unknown(times, why):
    facts = {"unrecorded_step_ns": [time * US for time in times]}
    result = summary([kernel(0, 100, step=0)], steps=[step(0, 0, 120)], facts=facts)
    assert (summary_record(result)["unrecorded_step_time"] is None) == bool(why)
    assert (
        (f"True step unknown: {why}" in text_of(result)) == ("larger --skip" in text_of(result)) == bool(why)
    )
