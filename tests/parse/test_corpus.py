"""Real captures, against facts that were computed without this project."""

import ast
import copy
import csv
import io
import json
import random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pyprof.parse.link.linker import link
from pyprof.parse.readers.kineto import trace as kineto
from pyprof.parse.reading import read
from pyprof.parse.records import writing as records
from pyprof.parse.source import open_source
from pyprof.prof.pricing import price
from tests.conftest import CORPUS
from tests.parse.builders import kernels

EXPECTED = json.loads((CORPUS / "expected.json").read_text()) if CORPUS.is_dir() else {"corpus": {}}
DATABASES = [name for name in EXPECTED if not name.endswith(".gz")]


def share(work, condition):
    return work.filter(condition)["duration"].sum() / work["duration"].sum()


@pytest.mark.parametrize("name", EXPECTED)
def test_work_is_all_there_and_prices_the_same_from_records(corpus, name, tmp_path):
    capture, expected = read(corpus / name), EXPECTED[name]
    gpu = capture.work.filter(pl.col("kind") != "cpu").group_by("kind")
    assert dict(gpu.len().rows()) == expected["count"]
    assert dict(gpu.agg(pl.col("duration").sum()).rows()) == expected["time_ns"]
    assert kernels(capture)["launch_start"].null_count() == expected["kernels_without_launch"]
    in_node = kernels(capture).filter(pl.col("dir") == "bprop", ~pl.col("matched"))
    if not expected[
        "backward_kernels_at_least"
    ]:  # Without nodes, the direction is told by threads and names.
        in_node = in_node.drop_nulls("ops")
    assert (
        expected["backward_kernels_at_least"] <= len(in_node) <= 1.15 * expected["backward_kernels_at_least"]
    )

    priced = price(capture).work
    for suffix, copies in ((".dict", False), (".jsonl", True), (".parquet", True)):
        records.write(capture, tmp_path / f"records{suffix}", copies)
        wanted = priced if copies else priced.filter(~pl.col("kind").is_in(["memcpy", "memset"]))
        assert_frame_equal(price(read(tmp_path / f"records{suffix}")).work, wanted, categorical_as_str=True)


@pytest.mark.parametrize("name", DATABASES)
def test_parse_then_prof(corpus, cli, name, tmp_path):
    expected, saved = EXPECTED[name], tmp_path / "net.dict"
    parsed = cli("parse", corpus / name)
    saved.write_text(parsed.stdout)
    printed = cli("prof", "--csv", "-c", "kind,dir,op,sil,flops", saved)
    assert (parsed.returncode, printed.returncode) == (0, 0)
    rows = list(csv.reader(io.StringIO(printed.stdout)))[1:]
    for kind in ("kernel", "graph"):
        times = [int(row[3]) for row in rows if row[0] == kind]
        assert (len(times), sum(times)) == (expected["count"].get(kind, 0), expected["time_ns"].get(kind, 0))
    assert sum(row[1] == "bprop" for row in rows) >= expected["backward_kernels_at_least"]
    if "gemm_flops" in expected:
        flops = sum(int(row[4]) for row in rows if row[2] in ("mm", "bmm", "addmm", "baddbmm"))
        assert flops == pytest.approx(expected["gemm_flops"], rel=0.01)


def test_nvprof_matches_pyprofs_own_parse(corpus, cli):
    keys = ["kShortName", "kDuration", "grid", "block", "tid", "device", "stream"]
    theirs = [
        ast.literal_eval(line) for line in (corpus / "dict/language-model.dict").read_text().splitlines()
    ]
    ours = [
        ast.literal_eval(line)
        for line in cli("parse", corpus / "nvprof/language-model.sql").stdout.splitlines()
    ]
    assert [[row[key] for key in keys] for row in ours] == [[row[key] for key in keys] for row in theirs]
    assert all(list(row)[:19] == list(theirs[0]) for row in ours)
    marked = [
        (our, their)
        for our, their in zip(ours, theirs, strict=True)
        if their["marker"][1:] and "backward" not in their["op"]
    ]
    assert marked and all(our[key] == their[key] for our, their in marked for key in ("marker", "mod", "op"))
    assert sum(our["dir"] != their["dir"] for our, their in zip(ours, theirs, strict=True)) == 24


def test_pyprofs_dict_with_a_custom_function(corpus, cli):
    printed = cli("prof", "--csv", "-c", "dir,op,kernel,flops", corpus / "dict/custom-linear-p100.dict")
    rows = dict(enumerate(list(csv.reader(io.StringIO(printed.stdout)))[1:], start=1))
    gemms = [int(row[3]) for row in rows.values() if "sgemm" in row[2]]
    assert len(rows) == 48 and len(gemms) == 8
    assert sum(gemms) == pytest.approx(102_364_160, rel=0.01)
    assert rows[46][3] == "0"
    assert {rows[number][0] for number in (20, 21, 34, 35, 47, 48)} == {"bprop"}
    assert int(rows[3][3]) >= 2 * 64 * 500 and int(rows[19][3]) == 2 * 10 * 64


def test_backward_has_its_forwards_module_and_line(corpus):
    backward = kernels(read(corpus / "kineto/resnet18-train-mi300.json.gz")).filter(dir="bprop")
    assert share(backward, pl.col("path").is_not_null() & pl.col("line").is_not_null()) >= 0.95
    for node, module in (("ConvolutionBackward0", "Conv2d"), ("NativeBatchNormBackward0", "BatchNorm2d")):
        assert {path.split(".")[-1].split("_")[0] for path in backward.filter(node=node)["path"]} == {module}
    assert backward["line_is_def"].all()


@pytest.mark.parametrize("name", ["qwen-h100", "qwen-mi300"])
def test_kernels_from_before_recording_borrow_ops_but_no_module(corpus, name):
    work = kernels(read(corpus / f"kineto/{name}.json.gz"))
    assert share(work, pl.col("ops").is_not_null()) >= 0.95
    assert work.filter("matched")["path"].is_null().all()


@pytest.mark.parametrize("name", ["resnet18-train-mi300", "bert-h100", "norms-mi300"])
def test_hidden_launches_are_never_matched_wrongly(corpus, name):
    with open_source(corpus / f"kineto/{name}.json.gz") as source:
        events = kineto.read(source)
    truth = link(copy.copy(events)).work
    order, seeded = events.work.sort("start")["correlation"], random.Random(3)
    count, matched = len(order), 0
    starts = [seeded.randrange(count) for _ in range(5)]
    for first, stop in [
        (0, count // 5),
        (0, count // 2),
        *((at, at + seeded.choice([1, 7, count // 4])) for at in starts),
    ]:
        hidden = copy.copy(events)
        hidden.calls = events.calls.filter(~pl.col("correlation").is_in(order[first:stop].implode()))
        work = link(hidden).work
        matched += work["matched"].sum()
        for column in ("ops", "dir", "node", "forward_ops", "path", "line", "trace"):
            claimed = work["matched"] & work[column].is_not_null()
            assert work.filter(claimed)[column].to_list() == truth.filter(claimed)[column].to_list()
    assert matched > count / 5


@pytest.mark.parametrize(
    ("name", "source", "whole"),
    [
        ("nsys/cnn-train-no-sizes.sqlite", "optimizer", 59),  # it has 59 `Batch N` ranges
        ("nsys/windows-user-ranges.sqlite", "kernels", 5),  # 60 attention ranges, of 12 layers
        ("kineto/resnet18-train-mi300.json.gz", "optimizer", 5),
        ("kineto/resnet50-workers0-v100.json.gz", "marker", 6),
        ("nsys/fsdp-two-processes.sqlite", None, 0),  # what repeats there is layers
    ],
)
def test_steps(corpus, name, source, whole):
    steps = read(corpus / name).steps.filter(~pl.col("partial"))
    assert steps["source"].to_list() == [source] * whole


def test_leaked_pyprof_markers_own_nothing(corpus):
    work = kernels(read(corpus / "nsys/unet-pyprof-markers.sqlite"))
    assert share(work, pl.col("ops").is_null()) == pytest.approx(0.31, abs=0.01)


def test_a_cut_off_trace_gives_what_is_there(corpus):
    capture = read(corpus / "damaged/cut-off-backward.json")
    assert any("cut off" in warning for warning in capture.warnings)
    assert "aten::nll_loss_backward" in capture.work["kernel"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("nsys/failed-export.sqlite", "nsys older than the report"),
        ("nvprof/no-kernels.sql", "profiler.start()"),
        ("nsys/no-kernel-table.sqlite", "ERR_NVGPUCTRPERM"),
        ("kineto/range-counters-a100.json.gz", "counter ranges"),
    ],
)
def test_a_file_without_kernels_says_why(corpus, cli, name, reason):
    result = cli("parse", corpus / name)
    assert (result.returncode, result.stdout) == (0, "")
    assert reason in result.stderr
