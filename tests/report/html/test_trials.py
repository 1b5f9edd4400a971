from playwright.sync_api import expect

from pyprof.model.patch_outcomes import Edit
from pyprof.model.trial_results import VERSION, Advised, Best, Trial, TrialResults, Variant, encode_results
from tests.report.html.browsing import any_pointer
from tests.report.html.test_reading import SPILLING

OLD = "    loader = DataLoader(data, batch_size=64, collate_fn=lambda batch: pad(batch, '</pre><b>'))"
NEW = f"{OLD[:-1]}, num_workers=4)"
MS = 1_000_000


def results_file(path):
    timed = {
        "step_ns": 20 * MS,
        "step_range_ns": (19 * MS, 21 * MS),
        "speedup": 2.0,
        "speedup_range": (1.9, 2.1),
    }
    winner = {"fixes": ["workers"], "settings": {"workers": 4}, **timed}
    results = TrialResults(
        version=VERSION,
        command="train.py",
        device="CPU",
        ranks=1,
        step="A step is one of the optimizer.",
        seconds=60,
        interrupted=False,
        baseline=Variant(step_ns=40 * MS, step_range_ns=(39 * MS, 41 * MS)),
        trials=[
            Trial(verdict="faster", **winner),
            Trial(fixes=["autocast"], verdict="rejected", reason="the loss diverges", numbers="diverges"),
            Trial(fixes=["pin-memory"], verdict="skipped", reason="it needs a GPU"),
        ],
        best=Best(
            changes=[Advised("workers", "loads batches in 4 processes")],
            edits=[Edit("train.py", 12, OLD, NEW)],
            **winner,
        ),
    )
    path.write_text(encode_results(results))
    return path


@any_pointer
def test_trials_are_shown_with_code_that_can_be_pasted(report, trace, tmp_path):
    user = report(trace, "--trials", results_file(tmp_path / "trials.json"))
    user.sees_column("#trials", "verdict", ["", "faster", "rejected"])
    user.sees("#trials", "train.py:12", "Skipped", "it needs a GPU")
    selected = "lines => { getSelection().selectAllChildren(lines); return String(getSelection()); }"
    assert user["#trials pre .added"].evaluate(selected).rstrip("\n") == NEW
    assert user.page.evaluate(SPILLING) == []
    expect(report(trace)["#trials"]).to_have_count(0)


def test_the_trials_file_is_an_input_like_any_other(cli, trace, tmp_path):
    results = results_file(tmp_path / "trials.json")
    before = results.read_text()
    for trials, output in ((trace, tmp_path / "report.html"), (results, results)):
        done = cli("report", trace, "--trials", trials, "-o", output)
        assert done.returncode and trials.name in done.stderr and len(done.stderr.splitlines()) == 1
    assert results.read_text() == before and not (tmp_path / "report.html").exists()
