import math

import pytest

from pyprof.trials.protocol import Fetch, Loading, Numbers, Output, Report
from pyprof.trials.training import Evidence, check_training

LOSSES = [2.3, 2.2, 2.25, 2.1, 2.0, 2.05]


def run(losses=LOSSES, batches=(1, 2, 3, 4), workers=0, fetches=(), is_iterable=False, **numbers):
    loading = Loading(workers, 0, None, is_iterable, False, [7], fingerprints=[(1, each) for each in batches])
    report = Report(
        0, "optimizer", True, [], [], loadings=[loading], numbers=Numbers(list(losses), **numbers)
    )
    return Evidence([report], fetches)


def scaled(factor):
    return [loss * factor for loss in LOSSES]


@pytest.mark.parametrize(
    ("trial", "numbers"),
    [
        (run(update=1, random_state=1), "same"),
        (run(scaled(1.002), update=1.1, random_state=1), "rounding"),
        (run(LOSSES[::-1], (4, 3, 2, 1), workers=2), "data order"),
        (run(scaled(1.2), random_state=2), "random draws"),
        (run(scaled(1.2), random_state=1), "diverges"),
        (run(scaled(5), (4, 3, 2, 1), workers=2), "diverges"),
        (run([*LOSSES, math.nan]), "diverges"),
        (run([*LOSSES[:3], math.inf]), "diverges"),
        (run(update=0), "diverges"),
    ],
)
def test_what_a_fix_does_to_the_numbers(trial, numbers):
    check = check_training(trial, [run(update=1, random_state=1)] * 2)
    assert (check.numbers, check.is_fault) == (numbers, numbers == "diverges")


def test_a_fix_is_not_blamed_for_what_the_baseline_does_too():
    unrepeatable = [run(), run(scaled(1.15), (9, 8, 7, 6))]
    assert check_training(run(scaled(0.85), (5, 6, 7, 9)), unrepeatable).numbers == "within noise"
    assert check_training(run([1, math.nan]), [run([1, math.nan])]).numbers == "unchecked"
    assert not check_training(run(batches=[5] * 4, workers=2), [run(batches=[5] * 4)]).is_fault


def first_fetches(knows_workers=True, states=(1, 2)):
    return [
        Fetch(7, worker, 0, 0, knows_workers, {"dataset.rng": state}) for worker, state in enumerate(states)
    ]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"batches": (1, 1, 2, 2)}, "the same batches"),
        ({"is_iterable": True, "fetches": first_fetches(knows_workers=False)}, "get_worker_info"),
        ({"fetches": first_fetches(states=(1, 1))}, "dataset.rng"),
        ({"is_iterable": True, "fetches": first_fetches()}, None),
        ({"batches": (1, 2, 3, 4), "fetches": first_fetches(states=(1, 1))}, None),  # seeded for each sample
    ],
)
def test_workers_that_repeat_data(options, fault):
    check = check_training(run(**{"batches": (5, 6, 7, 8), "workers": 2, **options}), [run()])
    assert fault in check.detail if fault else not check.is_fault


def test_outputs_are_compared_only_until_a_generated_token_differs():
    usual = run([], outputs=[Output(1, [1.0, -math.inf]), Output(2, [3.0, 4.0])])
    trial = run([], outputs=[Output(1, [1.01, -math.inf]), Output(9, [-3.0, 40.0])])
    assert check_training(trial, [usual]).numbers == "rounding"
