"""The steady rate, from reports whose times are worked out by hand."""

from itertools import accumulate

import pytest

from pyprof.launch.plan import StepChoice
from pyprof.trials.comparing import gain, noise_of
from pyprof.trials.protocol import Backlog, Fetch, Loading, Report, Window
from pyprof.trials.timing import timing_of
from pyprof.trials.windows import plan_window

MS = 10**6


def report(steps_ms, workers=None, length=None, waits_ms=None, start_ms=0, **facts):
    times = [0, *(each * MS for each in steps_ms[1:])]
    loadings = []
    if workers is not None:
        steps = list(range(len(times)))
        waits = [each * MS for each in waits_ms or [0] * len(times)]
        epochs = steps[:: length or len(times)]
        starts = [start_ms * MS] * len(epochs)
        loadings = [
            Loading(workers, 2 * workers, length, False, start_ms > 0, [7], steps, waits, epochs, starts)
        ]
    return Report(0, "optimizer", True, list(accumulate(times)), times, loadings=loadings, **facts)


def step_ms(one, window, fetches=()):
    return timing_of([one], fetches, window, 0).step_ns / MS


def test_workers_that_deliver_in_bursts_are_timed_over_whole_rounds():
    assert step_ms(report([370, 10, 10, 10] * 4 + [370], workers=4), Window(3, 10)) == 100


def test_a_full_queue_is_not_a_fast_loader():
    fetches = [Fetch(7, index % 2, (40 + 25 * index) * MS, 50 * MS) for index in range(4)]
    assert step_ms(report([10] * 13, workers=2), Window(3, 10), fetches) == 25  # two batches every 50 ms


def test_nor_is_a_full_queue_of_the_scripts_own():
    backlog = Backlog([each * MS for each in range(0, 121, 30)], [each * MS for each in range(0, 121, 10)])
    assert step_ms(report([10] * 13, backlogs=[backlog]), Window(3, 10)) == 30


def test_a_step_that_compiles_is_a_one_off_cost():
    timing = timing_of([report([10] * 6 + [5010] + [10] * 9, compiling_steps=[6])], (), Window(3, 10), 0)
    assert timing.step_ns == 10 * MS
    assert timing.start_ns == pytest.approx(5000 * MS, rel=0.01)


def test_short_epochs_are_timed_whole_with_their_evaluation():
    survey = report([10] * 7, workers=0, length=8)
    window = plan_window(survey, StepChoice(), 0)
    later = [10] * 7
    steps = [0, *later, 900, *later, 90, *later]  # The first evaluation is the slowest.
    assert step_ms(report(steps, workers=0, length=8), window) == 20


def test_a_long_epochs_restart_of_workers_is_spread_over_it():
    assert step_ms(report([10] * 13, workers=2, length=500, start_ms=1000), Window(3, 10)) == 12


def test_the_slowest_rank_has_the_jobs_rate():
    assert timing_of([report([10] * 13), report([12] * 13)], (), Window(3, 10), 0).step_ns == 12 * MS


def test_runs_are_compared_on_the_same_steps():
    """The texts get shorter, and the run that went further is no faster for that."""
    lengths = [100] * 13 + [10] * 20
    old, new = (timing_of([report(lengths[:steps])], (), Window(3, 10), 0) for steps in (13, 33))
    assert gain([old], [new], noise_of([])).value == 0


def test_the_users_steps_are_taken_as_they_are():
    window = plan_window(report([10] * 7, workers=4, length=5), StepChoice(1, 3), 8)
    assert step_ms(report([0, 10, 20, 30], workers=4, length=5), window) == 20
