"""A fix is one file and one line, and nothing else knows it by name."""

from dataclasses import replace

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.measure import Advice, Findings
from pyprof.analysis.findings.scope import Effect, Finding
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Request, Scenario
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.pipeline import digest
from tests.analysis.made import US, capture, in_a_row
from tests.conftest import ROOT


def test_each_fix_is_in_a_file_of_its_name_and_in_the_catalogue():
    files = [path for path in (ROOT / "pyprof/fixes").rglob("*.py") if "\nFIX = " in path.read_text()]
    assert sorted(path.stem.replace("_", "-") for path in files) == sorted(fix.id for fix in CATALOGUE)


def test_the_analysis_and_the_pipeline_name_no_fix():
    """`fragmentation` is also a cause of a failed allocation."""
    files = [*(ROOT / "pyprof/analysis").rglob("*.py"), *(ROOT / "pyprof/pipeline").glob("*.py")]
    named = {fix.id for path in files for fix in CATALOGUE if f'"{fix.id}"' in path.read_text()}
    assert named <= {"fragmentation"}


def test_a_new_fix_is_found_planned_and_predicted(monkeypatch):
    def detect(scope):
        sorts = pl.col("op") == "sort"
        _, time = scope.measure(sorts)
        finding = Finding("It sorts", "It does.", "Use topk.", "A quarter remains.", time, time)
        return replace(finding, effect=Effect(sorts, keep=0.25))

    monkeypatch.setattr(digest, "CATALOGUE", (Fix("full-sort", detect),))
    made = capture(
        [row | {"launch_start": 0, "launch_end": 0} for row in in_a_row((100, "mm"), (800, "sort"))]
    )
    prediction = predict(
        lambda request: digest.summarise(made, request), Request(), Scenario(fixes=("full-sort",))
    )
    assert [(each.id, each.saving_ns) for each in prediction.measured[Findings]] == [("full-sort", 600 * US)]
    assert prediction.measured[Advice].plan == [("full-sort", 300 * US)]
    assert prediction.predicted.run.scope_ns == 300 * US
