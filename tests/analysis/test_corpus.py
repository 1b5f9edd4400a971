"""Real captures, against facts that were computed independently."""

import json
from functools import cache

import pytest

from pyprof.analysis.comparison.diff import compare
from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.request import KEYS, Request
from pyprof.parse.reading import read
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price
from pyprof.report.data.records import summary_record
from pyprof.report.text.page import Page
from pyprof.report.text.summary import render
from tests.conftest import CORPUS

FOLDERS = ("nsys", "nvprof", "kineto", "ranks/dlrm-v100", "onednn", "damaged", "dict")
TRACES = [
    f"{folder}/{path.name}"
    for folder in FOLDERS
    for path in sorted(CORPUS.glob(f"{folder}/*"))
    if path.suffix != ".csv"
]


@cache
def summary_of(path):
    return summarise(price(read(path)), Request(KEYS))


def savings(path):
    return {finding.id: finding.saving_ns for finding in summary_of(path)[Findings]}


@pytest.mark.parametrize("name", TRACES or ["absent"])
def test_every_trace(corpus, name):
    result = summary_of(corpus / name)
    record = json.loads(json.dumps(summary_record(result), allow_nan=False))
    expected = json.loads((corpus / "expected.json").read_text()).get(name)
    if expected and expected["count"]:
        assert record["busy_ns"] == expected["busy_ns"] <= record["span_ns"]
        assert record["time_ns"] == sum(expected["time_ns"].values())
        assert sum(record["idle"].values()) == record["split"]["idle_ns"]
        assert sum(record["coverage"].values()) == pytest.approx(1)
    for key in KEYS:
        assert sum(group.totals.time_ns for group in result[Groups].by[key]) == record["time_ns"]
        assert sum(group.totals.known_flops for group in result[Groups].by[key]) == (record["flops"] or 0)
    assert all(0 <= each.saving_ns <= each.concerns_ns for each in result[Findings])
    assert all(each.saving_ns <= result.run.scope_ns for each in result[Findings])
    lines = render(result, Page()).splitlines()
    assert len(lines) <= 50
    assert max(map(len, lines)) <= 100
    assert not compare(lambda side, per_step: result).exceeds(1)


def test_a_starved_loader_is_found_and_its_cure_shows_in_the_diff(corpus, cli):
    starved, fed = (corpus / f"kineto/resnet50-workers{workers}-v100.json.gz" for workers in (0, 4))
    assert summary_of(starved)[Findings][0].id == "input-bound"
    assert savings(fed).get("input-bound", 0) < savings(starved)["input-bound"] / 5
    diff = json.loads(cli("diff", starved, fed, "--json").stdout)
    assert diff["new"]["idle_ns"] < 0.6 * diff["old"]["idle_ns"]
    assert diff["new"]["compute_ns"] == pytest.approx(diff["old"]["compute_ns"], rel=0.02)
    assert all(group["old"]["calls"] == group["new"]["calls"] for group in diff["groups"])
    assert diff["verdict"] == "faster"


def test_an_eager_float32_transformer_and_a_compiled_one(corpus):
    eager = {"no-tensor-cores", "unfused-attention", "unfused-optimizer"}
    assert eager <= set(savings(corpus / "nsys/transformer-train-a100.sqlite"))
    assert not {*eager, "input-bound"} & set(savings(corpus / "kineto/triton-mi300.json.gz"))


def test_unrecorded_graph_kernels_are_not_blamed_on_the_copy_that_waits_for_them(corpus):
    assert "host-sync" not in savings(corpus / "kineto/compiled-train-a100.json.gz")


def test_a_hung_run_comes_first(corpus):
    finding = summary_of(corpus / "onednn/unet-hang-v2.7.log")[Findings][0]
    assert (finding.id, "backward_weights" in finding.evidence) == ("unfinished-primitive", True)


def test_a_database_of_two_processes_is_two_ranks(corpus):
    result = summary_of(corpus / "nsys/fsdp-two-processes.sqlite")
    assert [rank.waiting_ns > 0 for rank in result[Ranks]] == [True, True]
