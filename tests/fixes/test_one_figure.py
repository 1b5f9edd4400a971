"""For every finding in the corpus, the summary, the plan and `predict --fix` give one figure and a narrow range."""

from functools import partial

import pytest

from pyprof.analysis.file_names import file_names
from pyprof.analysis.findings.measure import Advice, Findings, plan_times
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.prediction.predicting import Prediction, predict
from pyprof.analysis.request import Request, Scenario, Selection
from pyprof.parse.reading import read
from pyprof.pipeline.digest import Digest, summarise_with
from pyprof.prof.pricing import price
from pyprof.report.data.prediction import prediction_record
from pyprof.report.sections.findings import FindingSection
from tests.conftest import CORPUS

# The other folders have no timeline to replay.
FOLDERS = ("fixes", "kineto", "nsys", "nvprof", "pairs", "ranks", "serving", "syncs")
RUNS = [f"{folder}/{path.name}" for folder in FOLDERS for path in sorted(CORPUS.glob(f"{folder}/*"))]


def summarise(captures, request):
    names = file_names([each.file for each in captures])

    def reduce(request):
        merged = Digest()
        for each in captures:
            merged.absorb(Digest.of(each, request, None, names[each.file]))
        return merged

    return summarise_with(reduce, request)


def summariser(path):
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return partial(summarise, [price(read(file)) for file in files]), Request(several_files=len(files) > 1)


@pytest.mark.parametrize("name", RUNS or ["absent"])
def test_the_summary_the_plan_and_the_prediction_agree(corpus, name):
    summarise, request = summariser(corpus / name)
    summary = summarise(request)
    if not summary[Advice].replays:
        return
    record, planned = FindingSection(summary).record(), plan_times(summary)
    time, saving = ("step_ns", "saving_per_step_ns") if summary.scope_steps else ("span_ns", "saving_ns")

    def predicted(*fixes):
        # Retiming the capture for each finding would be slow, and it feeds only the prediction's tables.
        return prediction_record(Prediction(Scenario(fixes=fixes), summary, summary))

    whole = summary[Advice].time_ns
    for finding in record["findings"]:
        alone = predicted(finding["id"])
        if not finding["possible_saving_ns"]:  # it has no effect to replay
            continue
        least, most = finding["possible_saving_ns"]
        shares_left = [ns / alone["measured"][time] for ns in alone[time.replace("_ns", "_range_ns")]]
        assert shares_left == pytest.approx([1 - most / whole, 1 - least / whole], abs=1e-4)
        if finding["doubt"]:
            assert finding[saving] is None and finding["id"] not in [each["id"] for each in record["plan"]]
            continue
        assert (finding["least_saving_ns"], finding["most_saving_ns"]) == (least, most)
        assert least <= finding["saving_ns"] <= most and (most <= 2 * least or most < 0.03 * whole)
        assert alone["measured"][time] - alone[time] == pytest.approx(finding[saving], abs=2)
        if summary.scope_steps and frozenset([finding["id"]]) in planned:
            assert alone[time] == planned[frozenset([finding["id"]])]
    for length, entry in enumerate(record["plan"], 1):
        together = predicted(*(each["id"] for each in record["plan"][:length]))
        assert together[time] == pytest.approx(entry[time], abs=2)


@pytest.mark.parametrize(
    "name", ["kineto/qwen-h100.json.gz", "kineto/resnet50-workers0-v100.json.gz", "ranks/dlrm-v100"]
)
def test_that_figure_is_the_step_of_the_capture_with_its_replayed_times(corpus, name):
    """The plan times a few marks of each rank. Here every row gets its new time, and the steps are measured anew."""
    summarise, request = summariser(corpus / name)
    summary = summarise(request)
    fix, time_ns = summary[Advice].plan[0]
    prediction = predict(summarise, request, Scenario(fixes=(fix,)))
    assert prediction_record(prediction)["step_ns"] == time_ns / summary.scope_steps
    assert prediction.predicted[Steps].timing.mean_ns == pytest.approx(
        time_ns / summary.scope_steps, rel=0.01
    )


def test_fusing_in_a_step_that_keeps_the_gpu_busy_saves_the_time_taken_from_its_kernels(corpus):
    """This step began behind 14 ms of earlier work, which is no part of it."""
    summarise, request = summariser(corpus / "kineto/qwen-h100.json.gz")
    replayed = summarise(request)[Findings][0]
    unreplayed = summarise(Request(selection=Selection(ops=("*",))))[Findings][0]
    assert (replayed.id, unreplayed.replayed_ns) == (unreplayed.id, None)
    assert replayed.saving_ns == pytest.approx(unreplayed.saving_ns, rel=0.15)
