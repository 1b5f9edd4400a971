"""One program, traced before and after each of three real fixes. Real gains are read from the exports with SQL."""

import lzma
import sqlite3
import statistics
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pytest

from pyprof.analysis.findings.fix import findings_of
from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Summary
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.parse.reading import read
from pyprof.pipeline.digest import summarise
from pyprof.prof.pricing import price

MS = 1_000_000
STEPS = 21  # in each trace


class Run(NamedTuple):
    summary: Summary
    removed: dict[str, float]  # what each finding takes from a step's kernels and copies
    steps: list[tuple[int, int]]  # each one's length, and its wait for the batch; without the first
    kernels_ns: float  # in a step
    copies_ns: float

    def finding(self, name):
        return next(each for each in self.summary[Findings] if each.id == name)

    def promise(self, name):
        return self.finding(name).saving_ns / self.summary.scope_steps


@pytest.fixture(scope="module")
def runs(corpus, tmp_path_factory):
    made = []
    for packed in sorted((corpus / "fixes").glob("mnist-*")):
        path = tmp_path_factory.mktemp("fixes") / packed.stem
        path.write_bytes(lzma.decompress(packed.read_bytes()))
        with closing(sqlite3.connect(path)) as export:
            loads = "SELECT start, end - start FROM NVTX_EVENTS WHERE text LIKE '%DataLoader%' ORDER BY start"
            starts, waits = zip(*export.execute(loads), strict=True)
            kernels, copies = (
                export.execute(f"SELECT sum(end - start) FROM CUPTI_ACTIVITY_KIND_{kind}").fetchone()[0]
                / STEPS
                for kind in ("KERNEL", "MEMCPY")
            )
        capture = price(read(path))
        (rank,) = File(capture, Request(), None, catalogue=CATALOGUE).processes
        removed = {finding.id: finding.saving_ns / rank.scope_steps for finding, _ in findings_of(rank)}
        steps = list(zip(np.diff(starts), waits, strict=False))[1:]
        made.append(Run(summarise(capture, Request()), removed, steps, kernels, copies))
    return made


def test_more_workers_bring_the_promised_gain_whenever_a_batch_is_ready(runs):
    before, after = runs[:2]
    assert before.summary[Findings][0].id == "input-bound"
    ready = [length for length, wait in after.steps if wait < MS]
    gain = statistics.mean(length for length, _ in before.steps) - statistics.mean(ready)
    assert before.promise("input-bound") == pytest.approx(gain, rel=0.2)


def test_two_workers_were_too_few_and_the_finding_says_so(runs):
    """Every second step still waits, for longer than the one worker needed: the two slow each other."""
    before, after = runs[:2]
    assert "16 times as many" in before.finding("input-bound").remedy
    assert min(wait for _, wait in after.steps[1::2]) > max(wait for _, wait in before.steps)
    assert after.summary[Findings][0].id == "input-bound"
    assert sum(wait for _, wait in after.steps) > 0.9 * sum(length for length, _ in after.steps)
    assert "as from 2 workers" in after.finding("input-bound").remedy
    assert "persistent_workers" not in after.finding("input-bound").remedy


def test_pinning_shortens_the_copies_as_promised(runs):
    before, after = runs[1:3]
    assert before.removed["pageable-copy"] == pytest.approx(before.copies_ns - after.copies_ns, rel=0.2)
    assert "pageable-copy" not in after.removed


def test_autocast_shortens_the_kernels_as_promised(runs):
    before, after = runs[2:]
    assert "autocast" in before.finding("mixed-precision").remedy
    assert before.removed["mixed-precision"] == pytest.approx(before.kernels_ns - after.kernels_ns, rel=0.2)
    assert not any("autocast" in finding.remedy for finding in after.summary[Findings])


@pytest.mark.parametrize(("pair", "name"), [(1, "pageable-copy"), (2, "mixed-precision")])
def test_a_step_that_waits_for_its_loader_is_promised_nothing_and_gains_nothing(runs, pair, name):
    before, after = ([length for length, _ in run.steps[:18]] for run in runs[pair : pair + 2])
    assert runs[pair].promise(name) == 0
    # Two steps are one round of the workers, so the rounds' spread is the noise.
    assert statistics.mean(before) - statistics.mean(after) < statistics.stdev(
        np.add(before[::2], before[1::2]) / 2
    )
