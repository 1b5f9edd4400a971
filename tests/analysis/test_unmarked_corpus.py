"""Every GPU trace of the corpus, with its ops, shapes and markers taken out, against the whole trace."""

from dataclasses import replace

import polars as pl
import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.request import Request
from pyprof.model.errors import Warnings
from pyprof.parse import reading
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price
from tests.conftest import CORPUS

_WITHOUT_TORCHS_KERNELS = (
    *(
        "cpu-only-gloo",
        "failed-export",
        "no-kernel-table",
        "no-kernels",
        "range-counters-a100",
    ),  # no GPU work
    "old-schema",  # a database's own CUDA kernels, whose names are of no library
    *("vllm-decode-capture", "vllm-piecewise-capture"),  # read with their replays
)
_PATTERNS = (
    "kineto/*",
    "nsys/*",
    "nvprof/*",
    "fixes/*",
    "pairs/*",
    "serving/*",
    "memory/*.gz",
    "ranks/*/rank0*",
)
TRACES = [
    str(path.relative_to(CORPUS))
    for pattern in _PATTERNS
    for path in sorted(CORPUS.glob(pattern))
    if path.name.partition(".")[0] not in _WITHOUT_TORCHS_KERNELS
]
_NEED_SHAPES = ("far-from-roofline", "unaligned-gemm")
# The first finding is still made, but is not the first.
_RANKED_OTHERWISE = (
    "nsys/transformer-train-a100.sqlite",  # Its markers slowed the host, and stripping them leaves those gaps.
    "kineto/resnet50-workers4-v100.json.gz",  # Stripped, no-tensor-cores ranks below launch-bound.
)


def whole_and_stripped(path, monkeypatch):
    """Reads the file once, and links its events twice."""
    stripped, linked = [], reading._linked

    def link_both(events):
        work = events.work.with_columns(own_ops=None)
        bare = replace(events, texts=[], ranges=events.ranges.clear(), work=work, warnings=Warnings())
        stripped.append(linked(bare))
        return linked(events)

    with monkeypatch.context() as patch:
        patch.setattr(reading, "_linked", link_both)
        whole = reading.read(path)
    return price(whole), price(stripped[0])


def share(rows, condition):
    return rows.filter(condition)["duration"].sum() / rows["duration"].sum()


def findings_of(capture):
    return [finding.id for finding in summarise(capture, Request(("op",)))[Findings]]


@pytest.mark.parametrize("name", TRACES or ["absent"])
def test_a_stripped_trace_tells_what_the_whole_one_does(corpus, name, monkeypatch):
    whole, stripped = whole_and_stripped(corpus / name, monkeypatch)
    assert stripped.work["ops"].is_null().all()
    kernels = stripped.work.with_columns(true_dir=whole.work["dir"]).filter(kind="kernel")
    assert share(kernels, pl.col("op").is_null()) <= 0.05
    assert share(kernels, pl.col("dir") == pl.col("true_dir")) >= 0.95
    assert kernels["flops"].is_null().all()

    if whole.work["ops"].is_null().all():  # There was nothing to take out.
        return
    first = [each for each in findings_of(whole)[:1] if each not in _NEED_SHAPES]
    if first:
        found = findings_of(stripped)
        assert first[0] in (found if name in _RANKED_OTHERWISE else found[:1])
