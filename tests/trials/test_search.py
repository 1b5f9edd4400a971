"""The search, on made-up programs with a made-up clock."""

import math
import random

import pytest

from pyprof.trials.candidates import Candidate
from pyprof.trials.ledger import Entry, Ledger
from pyprof.trials.protocol import Report
from pyprof.trials.results import Verdicts
from pyprof.trials.running import Interrupted, Run
from pyprof.trials.search import Search
from pyprof.trials.timing import Timing
from pyprof.trials.trying import SECONDS

WORKERS = Candidate("workers", (2, 4, 1))
FUSED, AUTOCAST, LAYOUT, ANOMALY = map(
    Candidate, ("fused-optimizer", "autocast", "channels-last", "no-anomaly-detection")
)
COMPILE = Candidate("compile", is_slow_to_start=True)
QUICK = [WORKERS, ANOMALY, FUSED, AUTOCAST, LAYOUT]


class Machine:
    """A step loads for `load` ms and computes for `compute` ms. `factors` says what each fix does to the latter."""

    def __init__(self, load=0, compute=100, factors=(), scatter=0.01, drift=0, seed=0, **options):
        self.load, self.compute, self.factors = load, compute, dict(factors)
        self.scatter, self.drift, self.random = scatter, drift, random.Random(seed)
        self.own_workers, self.compiling = options.get("own_workers", 0), options.get("compiling", 30)
        self.fails = options.get("fails", lambda entry: False)
        self.stop_after = options.get("stop_after")
        self.now, self.slowness, self.order = 8.0, 0.0, []

    def run(self, entry, most_seconds, seconds_left):
        if len(self.order) == self.stop_after:
            raise Interrupted
        self.order.append(entry.names)
        workers = {each.name: each.setting for each in entry.choices}.get("workers", self.own_workers)
        compute = self.compute * math.prod(self.factors.get(name, 1) for name in entry.names)
        step = max(compute, self.load / workers) if workers else compute + self.load
        self.slowness = 0.7 * self.slowness + self.random.gauss(0, self.drift)
        seen = step * math.exp(self.random.gauss(0, self.scatter) + self.slowness)
        start = 5.0
        if "compile" in entry.names:
            start += 4 if any("compile" in each for each in self.order[:-1]) else self.compiling
        seconds = start + 0.4 + 5 * seen / 1e3 + max(1.2, 10 * seen / 1e3)
        self.now += min(seconds, most_seconds)
        if seconds > most_seconds:
            entry.skip = "out of time"
        elif self.fails(entry):
            entry.rejection = "it fails"
        else:
            timing = Timing(dict.fromkeys(range(3, 13), seen * 1e6), 1, 1 - compute / step, start * 1e9)
            compiled = [0] if "compile" in entry.names else []
            entry.runs.append(Run(seconds, timing, [Report(0, "optimizer", True, [], [], compiled)]))

    def search(self, candidates=QUICK, budget=SECONDS, each_alone=False):
        baseline = Entry(())
        self.run(baseline, math.inf, 0)
        search = Search(Ledger(self, baseline, lambda: self.now, budget), candidates, each_alone)
        try:
            search.run()
        except Interrupted:
            assert self.stop_after
        verdicts = Verdicts(search, baseline.runs[0])
        self.trials = list(verdicts.trials({}))
        return verdicts.best()

    def trial(self, *fixes):
        return next(each for each in self.trials if set(each.fixes) == set(fixes))


@pytest.mark.parametrize(("scatter", "drift"), [(0.01, 0), (0.05, 0.03), (0.2, 0.15)])
def test_a_tuned_program_is_seldom_advised_anything(scatter, drift):
    advised = [Machine(scatter=scatter, drift=drift, seed=seed).search().fixes for seed in range(100)]
    assert sum(map(bool, advised)) <= 1


def test_a_real_gain_that_is_too_small_to_matter_is_no_gain():
    machine = Machine(factors={"fused-optimizer": 0.985}, scatter=0)
    assert machine.search().fixes == []
    assert machine.trial("fused-optimizer").verdict == "no gain"


def test_the_winners_are_combined_in_under_three_minutes():
    factors = {"no-anomaly-detection": 0.6, "fused-optimizer": 0.8, "autocast": 1.5}
    for seed in range(20):
        machine = Machine(50, 50, factors, scatter=0.02, seed=seed, compiling=200)
        best = machine.search([*QUICK, COMPILE])
        assert set(best.fixes) == {"workers", "no-anomaly-detection", "fused-optimizer"} and best.confirmed
        assert best.step_ns == pytest.approx(25e6, rel=0.08)
        assert machine.now < 180


def test_a_large_gain_is_found_on_a_noisy_machine_and_brings_no_passengers():
    found = [Machine(80, 20, scatter=0.15, drift=0.1, seed=seed).search().fixes for seed in range(100)]
    assert sum("workers" in fixes for fixes in found) >= 99
    assert sum(len(fixes) > 1 for fixes in found) <= 5


def test_a_fix_that_a_slow_loader_hid_is_tried_again():
    machine = Machine(100, 40, {"fused-optimizer": 0.5}, own_workers=1)
    best = machine.search([FUSED, Candidate("workers", (8,))])
    assert machine.trial("fused-optimizer").verdict == "no gain"
    assert set(best.fixes) == {"workers", "fused-optimizer"}


def test_two_bottlenecks_that_hide_each_other_are_both_found():
    machine = Machine(104, 101, {"fused-optimizer": 0.5}, own_workers=1, scatter=0)
    assert set(machine.search([Candidate("workers", (4,)), FUSED]).fixes) == {"workers", "fused-optimizer"}


def test_more_workers_and_a_fix_that_hide_each_other_are_both_found():
    best = Machine(84, 40, {"no-anomaly-detection": 0.25}, scatter=0).search([WORKERS, ANOMALY])
    assert (best.fixes, best.step_ns) == (["workers", "no-anomaly-detection"], pytest.approx(84e6 / 4))


def test_workers_that_joined_only_with_a_fix_go_with_it():
    machine = Machine(84, 41.5, {"autocast": 0.5}, scatter=0)
    machine.fails = lambda entry: "autocast" in entry.names and len(entry.runs) > 0
    assert machine.search([WORKERS, AUTOCAST]).settings == {"workers": 2}
    assert any(each.settings == {"workers": 4} and "autocast" in each.fixes for each in machine.trials)


def test_a_fix_that_a_later_one_makes_needless_is_dropped():
    machine = Machine(200, 100, {"fused-optimizer": 0.3})  # With two workers the loader sets the pace.
    best = machine.search([FUSED, Candidate("workers", (2,))])
    assert machine.trial("fused-optimizer").speedup > 1.2
    assert best.fixes == ["workers"]


def test_more_workers_are_tried_while_the_loop_waits():
    assert Machine(90, 10).search([WORKERS]).settings == {"workers": 4}
    machine = Machine(30, 70)
    assert machine.search([WORKERS]).settings == {"workers": 2}
    assert len(machine.trials) == 1


def test_a_gain_within_the_noise_is_not_called_one_because_the_fix_wins_later():
    """Two workers deliver in 42 ms and four in 21. The step computes for 40 ms, and then for 10."""
    machine = Machine(84, 40, {"no-anomaly-detection": 0.25}, scatter=0)
    machine.search([WORKERS, ANOMALY])
    verdicts = {tuple(each.fixes): each.verdict for each in machine.trials if each.settings == {"workers": 4}}
    assert verdicts == {("workers",): "no gain", ("workers", "no-anomaly-detection"): "faster"}


def test_a_fix_that_fails_only_in_a_later_run_is_not_advised():
    factors = {"fused-optimizer": 0.5, "autocast": 0.5}
    machine = Machine(factors=factors, fails=lambda entry: "autocast" in entry.names and entry.runs)
    assert machine.search([FUSED, AUTOCAST]).fixes == ["fused-optimizer"]
    assert machine.trial("fused-optimizer", "autocast").verdict == "rejected"


def test_compiling_is_paid_back_after_its_cost_over_its_saving():
    best = Machine(factors={"compile": 0.5}, scatter=0, compiling=30).search([COMPILE])
    assert (best.fixes, best.one_off_ns, best.cached_one_off_ns) == (["compile"], 30e9, 4e9)
    assert best.payback_steps == pytest.approx(30 / 0.05, abs=1)


def test_named_fixes_are_each_tried_alone_and_by_turns_with_the_baseline():
    machine = Machine(factors={"fused-optimizer": 0.8, "autocast": 0.5, "channels-last": 2})
    best = machine.search([FUSED, AUTOCAST, LAYOUT], None, each_alone=True)
    assert best.fixes == ["autocast", "fused-optimizer"]
    alone = [machine.trial(each.name) for each in (FUSED, AUTOCAST, LAYOUT)]
    assert [each.verdict for each in alone] == ["faster", "faster", "slower"]
    assert all(each.runs >= 2 and each.against == [] for each in alone)
    assert machine.order[-6:].count([]) >= 1


def test_an_interrupted_search_has_its_results_so_far():
    machine = Machine(80, 20, stop_after=3)
    best = machine.search()
    assert best.fixes == ["workers"] and not best.confirmed
