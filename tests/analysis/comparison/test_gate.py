"""A limit that can't be checked exits 1 and says why; one that can is not disturbed."""

import bz2
import gzip
import json
import lzma
import math

import pytest

import pyprof
from pyprof.analysis.comparison.gate import Limits, checks
from pyprof.model.errors import PyprofError, UsageError
from tests.analysis.comparison.test_diff import diff, run
from tests.analysis.made import host, kernel, on_cpu, step, summary, write_trace
from tests.cli.test_memory import alloc, line, memory_event, snapshot

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ON_WORK = [
    ("--fail-over", 5),
    ("--fail-over-flops", 5),
    ("--fail-over-bytes", 5),
    ("--fail-over-kernels", 5),
    ("--fail-on-new-finding",),
]
EVERY_LIMIT = [word for limit in ON_WORK for word in limit]


@pytest.fixture
def old(tmp_path):
    return write_trace(tmp_path / "old.json", [1000] * 4)


def edited(path, name, change):
    trace = json.loads(path.read_text())
    trace["traceEvents"] = change(trace["traceEvents"])
    (other := path.with_name(name)).write_text(json.dumps(trace))
    return other


def with_peak(path, size):
    return edited(
        path, f"{size}-{path.name}", lambda events: [*events, memory_event(1, size, 1, allocated=size)]
    )


def unchecked(done):
    assert done.returncode == 1, done.stderr
    return json.loads(done.stdout)["unchecked"]


def causes(old, new, **limit):
    (check,) = checks(diff(old, new), Limits(**limit))
    return " ".join(check.unchecked)


@pytest.mark.parametrize(
    "filters",
    [
        ("--op", "misspelt"),
        ("--op", "mm", "--op", "misspelt"),
        ("--module", "nowhere"),
        ("--phase", "forward", "--phase", "optimizer"),
        ("--step", "1,99"),
        ("--gpu", 0, "--gpu", 7),
    ],
)
def test_every_value_of_a_filter_must_match(cli, old, filters):
    found = unchecked(cli("diff", old, old, "--json", *EVERY_LIMIT, *filters))
    assert len(found) == len(ON_WORK) and all("matches" in each[0] for each in found.values())


def test_filters_that_match_leave_the_gate_open(cli, old):
    assert cli("diff", old, old, *EVERY_LIMIT, "--op", "m*", "--step", "1-99", "--gpu", 0).returncode == 0


def test_an_op_that_went_must_be_named_with_its_replacement(cli, tmp_path):
    def with_last_op(name):
        def rename(events):
            next(each for each in reversed(events) if each["name"] == "aten::mm")["name"] = f"aten::{name}"
            return events

        return edited(write_trace(tmp_path / "plain.json", [1000] * 4), f"{name}.json", rename)

    sides = (with_last_op("before"), with_last_op("after"), "--fail-over", 5, "--op", "mm", "--op", "before")
    assert "nothing in the new run matches op before" in cli("diff", *sides).stderr
    assert cli("diff", *sides, "--op", "after").returncode == 0


def test_the_limit_on_time_is_not_applied_to_a_traces_memory(cli, old):
    done = cli(
        "diff", with_peak(old, 100), with_peak(old, 200), "--fail-over", 5, "--op", "misspelt", "--json"
    )
    assert list(unchecked(done)) == ["time"] and "regression:" not in done.stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("is_cut_first", [False, True])
def test_a_cut_trace_passes_no_limit_and_is_not_faster(cli, old, tmp_path, pack, is_cut_first):
    (cut := tmp_path / "cut").write_bytes(pack(old.read_bytes()[:-100]))
    sides = (cut, old) if is_cut_first else (old, cut)
    assert len(unchecked(cli("diff", *sides, "--json", *EVERY_LIMIT))) == len(ON_WORK)
    plain = cli("diff", *sides)
    assert (plain.returncode, "can't tell" in plain.stdout, "faster" in plain.stdout) == (0, True, False)


@pytest.mark.parametrize("suffix", [".dict", ".jsonl", ".parquet"])
def test_records_remember_that_their_trace_was_cut(cli, old, tmp_path, suffix):
    (cut := tmp_path / "cut.json").write_bytes(old.read_bytes()[:-100])
    cli("parse", cut, "-o", cut.with_suffix(suffix))
    assert "cut off" in unchecked(cli("diff", old, cut.with_suffix(suffix), "--json", *ON_WORK[0]))["time"][0]


def test_records_that_end_between_two_lines(cli, old, tmp_path):
    cli("parse", old, "-o", records := tmp_path / "new.jsonl")
    assert cli("diff", old, records, *EVERY_LIMIT).returncode == 0
    records.write_text("".join(records.read_text().splitlines(keepends=True)[:-1]))
    assert "is missing" in unchecked(cli("diff", old, records, "--json", *ON_WORK[0]))["time"][0]


def test_two_empty_recordings(cli, old):
    empty = edited(old, "empty.json", lambda events: events[:1])
    assert len(unchecked(cli("diff", empty, empty, "--json", *EVERY_LIMIT))) == len(ON_WORK)


def test_one_empty_run_among_several(cli, old, tmp_path):
    edited(old, "new1.json", lambda events: events)
    edited(old, "new2.json", lambda events: [each for each in events if each["cat"] != "kernel"])
    done = cli("diff", old, tmp_path / "new*.json", "--json", "--jobs", 1, *ON_WORK[0])
    assert "new2.json" in unchecked(done)["time"][0]


def test_steps_that_lost_kernels_are_not_compared(cli, tmp_path):
    old = write_trace(tmp_path / "old.json", [1000] * 4, wait_us=200)

    def without_collectives(name, lost):
        def change(events):
            gone = [each for each in events if "nccl" in each["name"]][lost]
            return [each for each in events if each not in gone]

        return edited(old, name, change)

    some = cli("diff", old, without_collectives("some.json", slice(1, 3)), "--json", *EVERY_LIMIT)
    assert (some.returncode, json.loads(some.stdout)["new"]["kernels"]) == (0, 2)
    every = cli("diff", old, without_collectives("all.json", slice(4)), "--json", *EVERY_LIMIT)
    assert unchecked(every)["kernels"] == ["the new run lacks 50.0% of the kernels that it launched"]


@pytest.mark.parametrize(
    ("old_ranks", "new_ranks", "code"),
    [
        ((4, [0, 1, 2, 3]), (4, [0, 1, 2]), 1),
        ((4, [0, 1]), (4, [0, 2]), 1),
        ((None, [0, 1]), (None, [0]), 1),
        ((2, [0, 1, 0, 1]), (2, [0, 1, 0]), 1),
        ((4, [0, 1]), (4, [0, 1]), 0),
        ((2, [0, 1]), (3, [0, 1, 2]), 0),
    ],
)
def test_a_missing_rank(cli, tmp_path, old_ranks, new_ranks, code):
    for side, (size, ranks) in {"old": old_ranks, "new": new_ranks}.items():
        (tmp_path / side).mkdir()
        for number, rank in enumerate(ranks):
            path = write_trace(tmp_path / side / f"{number}.json", [1000] * 3, rank)
            trace = json.loads(path.read_text())
            trace["distributedInfo"]["world_size"] = size
            path.write_text(json.dumps(trace))
    assert cli("diff", tmp_path / "old", tmp_path / "new", "--jobs", 1, *ON_WORK[0]).returncode == code


def test_a_run_that_ended_before_its_first_whole_step():
    assert "ended early" in causes(run(100, 100, 100), run(40, steps=False), time=5)
    assert "crashed" in causes(run(100, 100), run(100, 100, facts={"crashed": True}), time=5)
    assert causes(run(100, steps=False), run(40, steps=False), time=5) == ""


def test_runs_that_were_measured_in_different_ways():
    def timed(clock):
        return run(100, 100, facts={"benchmark": {"times_ns": [10, 11], "clock": clock}})

    def one_step(rows):
        return lambda per_step: summary(rows, [host("sync", 0, 1)], [step(0, 0, 100)], per_step=per_step)

    plain = [kernel(10, 50, step=0)]
    assert "wall clock" in causes(timed("wall"), timed("cuda-events"), time=5)
    assert "no GPU work" in causes(one_step(plain), one_step(on_cpu(plain)), time=5)
    assert "markers" in causes(one_step([kernel(10, 50, step=0, source="marker")]), one_step(plain), time=5)
    assert "traced whole" in causes(
        one_step(plain), one_step([kernel(10, 50, step=0, kind="graph")]), kernels=5
    )


def test_only_unpriced_work_that_is_new_stops_a_count():
    def with_custom(*durations, flops=1000):
        unknown = {"flops": None, "bytes": None, "basis": "none"}
        rows = [kernel(0, 700, flops=flops), *(kernel(700, each, "custom", **unknown) for each in durations)]
        return lambda per_step: summary(rows)

    assert causes(with_custom(200), with_custom(210), flops=0) == ""
    assert "custom" in causes(with_custom(), with_custom(200, flops=800), flops=5)
    assert "custom" in causes(with_custom(100), with_custom(100, 100), bytes=5)
    assert "custom" in causes(with_custom(100), with_custom(400), flops=5)
    assert "custom" in causes(with_custom(), with_custom(200), new_finding=True)
    assert "the old run's time" in causes(with_custom(300), with_custom(flops=1200), flops=5)
    (check,) = checks(diff(with_custom(), with_custom(200, flops=2000)), Limits(flops=5))
    assert (check.exceeded, check.unchecked) == (True, [])


def test_a_snapshot_without_history_has_no_peak(cli, tmp_path):
    whole = snapshot(tmp_path / "whole.pickle", [], alloc(1, 1000, line(1)))
    block = {"state": "active_allocated", "size": 500, "address": 1}
    bare = snapshot(tmp_path / "bare.pickle", [{"total_size": 512, "address": 1, "blocks": [block]}])
    for limit in ("--fail-over", "--fail-over-memory"):
        for sides in ((whole, bare), (bare, whole)):
            assert "no history" in unchecked(cli("diff", *sides, limit, 5, "--json"))["memory"][0]
    assert "lower" not in cli("diff", whole, bare).stdout
    assert list(unchecked(cli("diff", whole, whole, "--fail-over-kernels", 5, "--json"))) == ["kernels"]


def test_a_run_that_ran_out_of_memory_is_not_within_the_limit(cli, old):
    failed = memory_event(2, 900, name="[OutOfMemory]", allocated=50, reserved=50)
    new = edited(with_peak(old, 50), "new.json", lambda events: [*events, failed])
    done = cli("diff", with_peak(old, 100), new, "--fail-over-memory", 5, "--json")
    assert "ran out of memory" in unchecked(done)["memory"][0]


def test_a_regression_is_told_beside_a_limit_that_cannot_be_checked(cli, old, tmp_path):
    new = write_trace(tmp_path / "new.json", [1200] * 4)
    done = cli("diff", old, new, "--fail-over", 5, "--fail-over-memory", 5, "--json")
    assert (list(unchecked(done)), json.loads(done.stdout)["regressions"]) == (["memory"], ["time"])
    with pytest.raises(PyprofError, match=r"(?s)can't check the limit on memory.*regression: 20.0% slower"):
        pyprof.diff(old, new, fail_over=5, fail_over_memory=5)


def test_python_passes_nothing_unchecked(old, tmp_path):
    (ruined := tmp_path / "ruined.json").write_text("{")
    with pytest.raises(PyprofError, match=r"ruined\.json"):
        pyprof.diff(old, [old, ruined], fail_over=5)
    with pytest.raises(PyprofError, match="misspelt"):
        pyprof.diff(old, old, op="misspelt", fail_over=5)
    with pytest.raises(UsageError, match="percentage"):
        pyprof.diff(old, old, fail_over=math.nan)


def test_repeats_that_may_be_layers_are_not_taken_for_steps():
    def layers(count):
        rows = [kernel(100 * n, 100, step=n) for n in range(count)]
        marks = [step(n, 100 * n, 100 * n + 100) | {"source": "kernels"} for n in range(count)]
        return lambda per_step: summary(rows, steps=marks, per_step=per_step)

    assert "may be layers" in causes(layers(4), layers(8), time=5)
    assert causes(layers(4), layers(4), time=5) == ""
