import json
import math
import random
from dataclasses import replace

import pytest

import pyprof
from pyprof.analysis.comparison.diff import compare
from pyprof.analysis.comparison.noise import Sample, noise, t_quantile
from pyprof.analysis.measures.steps import Timing
from pyprof.analysis.request import Selection
from pyprof.analysis.summary import Run
from pyprof.model.errors import PyprofError
from tests.analysis.made import US, kernel, step, summary, write_trace


def run(*lengths, flops=1000, op="mm", steps=True, **options):
    """A step of each length, filled by one kernel."""
    starts = [sum(lengths[:number]) for number in range(len(lengths) + 1)]
    rows = [kernel(starts[n], length, op, step=n, flops=flops, bytes=8) for n, length in enumerate(lengths)]
    marks = [step(n, starts[n], starts[n + 1]) for n in range(len(lengths))] if steps else []
    return lambda per_step: summary(rows, steps=marks, per_step=per_step, **options)


def diff(old, new):
    return compare(lambda side, per_step: (old, new)[side](per_step))


@pytest.mark.parametrize(
    ("freedom", "tabled"), [(1, 12.706), (2, 4.303), (3, 3.182), (5, 2.571), (30, 2.042)]
)
def test_t_quantiles_match_the_table(freedom, tabled):
    assert t_quantile(freedom) == pytest.approx(tabled, rel=0.01)


def test_noise_is_welchs_interval():
    assert noise(Sample(6, 9.0), Sample(6, 9.0)) == pytest.approx(2.228 * math.sqrt(3), rel=0.001)
    assert noise(Sample(1, None), Sample(1, None)) is None


def test_runs_from_one_distribution_rarely_differ():
    draw = random.Random(0)

    def sample():
        values = [draw.gauss(100, 10) for _ in range(6)]
        mean = sum(values) / 6
        return mean, Sample(6, sum((value - mean) ** 2 for value in values) / 5)

    pairs = [(sample(), sample()) for _ in range(2000)]
    assert 60 <= sum(abs(a - b) > noise(old, new) for (a, old), (b, new) in pairs) <= 130


@pytest.mark.parametrize(
    ("new", "verdict", "work_us", "speed_us"),
    [
        (run(199, 200, 201, flops=2000), "more work", 100, 0),
        (run(100, 200, 300, flops=2000), "more work", 100, 0),
        (run(199, 200, 201), "slower", 0, 100),
        (run(59, 60, 61, flops=500), "less work", -50, 10),
        (run(49, 50, 51), "faster", 0, -50),
        (run(70, 110, 150), "noise", 0, 10),
        (run(100, 101, 102, 101, 101), "same", 0, 1),
    ],
)
def test_more_work_slower_work_and_noise(new, verdict, work_us, speed_us):
    (change,) = diff(run(99, 100, 101), new).changes
    assert (change.verdict, change.work_ns, change.speed_ns) == (verdict, work_us * US, speed_us * US)


def test_new_and_gone_groups():
    changes = diff(run(100, 100), run(40, 40, op="add")).changes
    assert [(each.name, each.verdict, each.delta_ns) for each in changes] == [
        ("mm", "gone", -100 * US),
        ("add", "new", 40 * US),
    ]


def test_one_op_under_two_vendors_names_is_compared():
    (change,) = diff(run(100, op="cudnn_convolution"), run(150, op="miopen_convolution")).changes
    assert (change.name, change.verdict) == ("convolution", "slower")


def test_a_regression_must_pass_the_limit_and_the_noise():
    old = run(99, 100, 101)
    assert diff(old, run(109, 110, 111)).exceeds(5)
    assert not diff(old, run(109, 110, 111)).exceeds(11)
    assert not diff(old, run(70, 110, 150)).exceeds(5)
    assert not diff(old, run(49, 50, 51)).exceeds(5)


def test_benchmark_times_are_preferred_when_both_have_them():
    def timed(*times):
        return run(100, 100, facts={"benchmark": {"times_ns": list(times), "clock": "wall"}})

    result = diff(timed(10, 11, 12), timed(21, 22, 23))
    assert (result.measure, result.change) == ("benchmark", 1.0)
    assert diff(timed(10, 11, 12), run(100, 100)).measure == "steps"


def test_a_step_is_never_compared_with_a_whole_capture():
    result = diff(run(100, 100, 100), run(100, 100, 100, steps=False))
    assert (result.per_step, result.measure, result.verdict) == (False, "span", "same")


def test_a_module_filter_compares_the_chosen_work():
    only = Selection(phases=("forward",))
    result = diff(run(100, 100, only=only), run(150, 150, only=only))
    assert (result.measure, result.change) == ("work", 0.5)


def test_an_empty_run_is_no_improvement():
    with pytest.raises(PyprofError, match="no work"):
        diff(run(100), run())


def test_fail_over_sets_the_exit_code(cli, tmp_path):
    old = write_trace(tmp_path / "old.json", [1000, 1010, 990, 1000])
    new = write_trace(tmp_path / "new.json", [1200, 1210, 1190], kernel_us=700)
    assert cli("diff", old, old, "--fail-over", "1").returncode == 0
    assert cli("diff", new, old, "--fail-over", "5").returncode == 0
    assert cli("diff", old, new).returncode == 0
    failed = cli("diff", old, new, "--fail-over", "5", "--json")
    assert failed.returncode == 3
    assert "20.0% slower" in failed.stderr
    record = json.loads(failed.stdout)
    assert (record["regression"], record["delta_ns"]) == (True, 200 * US)
    assert [(group["name"], group["verdict"]) for group in record["groups"]] == [("mm", "slower")]
    assert cli("diff", old, new, "--fail-over", "nan").returncode == 2


def test_no_noise_excuses_a_large_change():
    result = diff(run(1000, 1100), run(3000, 5400))
    assert result.noise_ns > result.delta_ns
    assert (result.verdict, result.exceeds(5), result.changes[0].verdict) == ("slower", True, "slower")
    assert diff(run(3000, 5400), run(1000, 1100)).verdict == "faster"


def test_a_gate_that_passes_only_through_noise_says_so(cli, tmp_path):
    old = write_trace(tmp_path / "old.json", [1000, 1300, 900])
    done = cli("diff", old, write_trace(tmp_path / "new.json", [1400, 1000, 1200]), "--fail-over", "5")
    assert (done.returncode, "record more steps to hold a limit of 5%" in done.stderr) == (0, True)


def test_a_librarys_helpers_are_not_more_work():
    plain = [kernel(0, 50, flops=1000, bytes=800, bound="memory", ideal_ns=1.0)]
    helped = [kernel(0, 100, flops=1000, bytes=800, bound="memory", ideal_ns=1.0)]
    helped.append(kernel(100, 1, bytes=8000, helper=True, call=0))
    (change,) = diff(lambda _: summary(helped), lambda _: summary(plain)).changes
    assert (change.verdict, change.work_ns) == ("faster", 0)


def test_the_parts_of_a_change_stay_within_the_times_compared():
    (change,) = diff(run(2, flops=1), run(4700, flops=4_000_000)).changes
    assert (change.verdict, change.work_ns, change.speed_ns) == ("more work", 4700 * US, -2 * US)


def runs_of(folder, name, step_times, **options):
    for number, time in enumerate(step_times):
        write_trace(folder / f"{name}{number}.json", [time] * 3, **options)
    return folder / f"{name}*.json"


def test_several_runs_a_side_show_the_noise_between_runs(cli, tmp_path):
    old = runs_of(tmp_path, "old", [1000, 1150, 900, 1100, 950])
    same = runs_of(tmp_path, "same", [1200, 1000, 1150, 950, 1100])
    slower = runs_of(tmp_path, "slower", [1250, 1300, 1200, 1220, 2900])
    assert cli("diff", tmp_path / "old0.json", tmp_path / "same0.json", "--fail-over", 5).returncode == 3
    passed = cli("diff", old, same, "--fail-over", 5, "--json", "--jobs", 1)
    record = json.loads(passed.stdout)
    assert (passed.returncode, record["old"]["runs"], record["delta_ns"]) == (0, 5, (1080 - 1020) * US)
    assert cli("diff", old, slower, "--fail-over", 5, "--jobs", 1).returncode == 3


@pytest.mark.parametrize(
    ("fastest", "repeats", "code"),
    [
        ([1200] * 3, 1, 3),
        ([900, 1500, 1000], 1, 0),  # 13% slower, in a noise of 80%
        ([1200] * 3, 2, 0),  # The longer runs had more chances of a fast step.
    ],
)
def test_the_fastest_steps_show_a_slowdown_that_a_busy_machine_hides(cli, tmp_path, fastest, repeats, code):
    """The medians are 1,400 and 1,680 on average, in a noise of about 900."""
    for number, (usual, best) in enumerate(zip([1300, 1800, 1100], fastest, strict=True)):
        write_trace(tmp_path / f"old{number}.json", [usual, 1000, usual] * repeats)
        write_trace(tmp_path / f"new{number}.json", [usual * 6 // 5, best, usual * 6 // 5])
    done = cli("diff", tmp_path / "old*.json", tmp_path / "new*.json", "--fail-over", 5, "--jobs", 1)
    assert (done.returncode, "20.0% slower, within the noise" in done.stderr) == (code, True)
    assert ("fastest steps differ by 20.0%" in done.stderr) == bool(code)


def test_the_fastest_steps_must_be_over_the_limit_too():
    noisy = diff(run(99, 100, 101), run(70, 110, 150))
    results = [replace(noisy, fastest_change=change) for change in (-0.2, 0.02, 0.06)]
    assert [(each.verdict, each.exceeds(5)) for each in results] == [
        ("noise", False),
        ("slower", False),
        ("slower", True),
    ]


def test_ranks_are_no_runs_until_they_repeat(cli, tmp_path):
    for job in "ab":
        for rank in range(2):
            write_trace(tmp_path / f"{job}{rank}.json", [1000 + 100 * (job == "b")] * 3, rank=rank, wait_us=0)
    done = cli("diff", tmp_path / "a*.json", tmp_path / "*.json", "--json", "--jobs", 1)
    record = json.loads(done.stdout)
    assert (record["old"]["runs"], record["new"]["runs"], record["delta_ns"]) == (1, 2, 50 * US)
    assert "occurs more than once" not in done.stderr


@pytest.mark.parametrize("spread", [0.02, 0.04, 0.06])
def test_with_five_runs_a_side_the_gate_rarely_errs(spread):
    draw, template = random.Random(1), diff(run(100), run(100))

    def fails(slowdown):
        old, new = (
            Timing(tuple(round(draw.gauss(mean, spread * mean)) for _ in range(5)), "runs")
            for mean in (1e6, slowdown * 1e6)
        )
        chance = noise(*(Sample(5, each.deviation_ns**2) for each in (old, new)))
        sides = {
            "old": replace(template.old, timing=old, runs=5),
            "new": replace(template.new, timing=new, runs=5),
        }
        return replace(template, **sides, noise_ns=chance).exceeds(5)

    assert sum(fails(1) for _ in range(1000)) <= 50
    assert sum(fails(1.2) for _ in range(1000)) >= 950


def test_gates_on_what_has_no_noise(cli, tmp_path):
    old = write_trace(tmp_path / "old.json", [1000] * 3)
    larger = write_trace(tmp_path / "larger.json", [1000] * 4, size=320)
    talking = write_trace(tmp_path / "talking.json", [1000] * 3, wait_us=200)

    def code(new, *options):
        return cli("diff", old, new, *options).returncode

    assert [code(larger, "--fail-over-flops", limit) for limit in (24, 25)] == [3, 0]
    assert [code(larger, "--fail-over-bytes", limit) for limit in (16, 17)] == [3, 0]  # 896 rows for 768
    assert [code(new, "--fail-over-kernels", 0) for new in (talking, larger)] == [3, 0]
    assert [code(new, "--fail-on-new-finding") for new in (talking, larger)] == [3, 0]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_python_gives_what_the_command_gives(cli, tmp_path):
    old, new = write_trace(tmp_path / "old.json", [1000] * 3), write_trace(tmp_path / "new.json", [1200] * 3)
    result = pyprof.diff(pyprof.load(old), new, "phase,op", fail_over=5)
    assert result.to_dict() == json.loads(
        cli("diff", old, new, "--by", "phase,op", "--fail-over", 5, "--json").stdout
    )
    assert (len(result.regressions), result.groups["name"].to_list()) == (1, ["forward mm"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("ranks", [1, 2])
def test_python_measures_each_file_once(ranks, tmp_path, monkeypatch):
    sides = [
        [write_trace(tmp_path / f"{side}{rank}.json", [1000] * 3, rank) for rank in range(ranks)]
        for side in ("old", "new")
    ]
    measured, reduce = [], Run.reduce
    monkeypatch.setattr(Run, "reduce", lambda _, file: measured.append(file.capture.file) or reduce(file))
    pyprof.diff(*sides)
    assert measured == [str(path) for side in sides for path in side]
