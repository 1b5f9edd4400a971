"""How long each step took, recorded or not, and a benchmark's calls."""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pyprof.analysis.measures.serving import KINDS
from pyprof.analysis.measures.step_kinds import Cause, bands, causes
from pyprof.analysis.measures.true_step import doubt_about_true_step, true_steps
from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import TIME
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive, Split


@dataclass(frozen=True)
class Timing:
    """Repeated measurements of one duration."""

    times_ns: tuple[int, ...]
    source: str  # marker, optimizer or kernels for steps; cuda-events or wall for a benchmark

    @property
    def mean_ns(self) -> float:
        return statistics.fmean(self.times_ns)

    @property
    def median_ns(self) -> float:
        return statistics.median(self.times_ns)

    @property
    def deviation_ns(self) -> float | None:
        return statistics.stdev(self.times_ns) if len(self.times_ns) > 1 else None


@dataclass(frozen=True)
class Step:
    """One step number. Its time and summed work are means over ranks; `split` is summed over them."""

    number: int
    time_ns: int
    work_ns: int
    split: Split
    left_out: str | None  # `partial` or `warm-up`, if no rank counts it
    kind: str | None = None  # prefill, decode or mixed
    tokens: int | None = None


class StepKind(NamedTuple):
    numbers: list[int]
    timing: Timing
    name: str | None = None  # None for a kind that is known by its times alone


class StepTimes(NamedTuple):
    each: list[Step]
    timing: Timing | None  # of the counted steps
    benchmark: Timing | None
    unrecorded: Timing | None  # of steps that ran before the recording began, if they can be trusted
    kinds: list[StepKind]  # fastest first; none if the counted steps are alike
    causes: list[Cause]  # of the difference between the kinds
    named: list[StepKind]  # prefill, mixed and decode, where the steps say; even if there is only one
    doubt: str | None  # why the unrecorded steps can't be trusted


@dataclass
class _Sums(Additive):
    """One step number, over the ranks that have it."""

    ranks: int
    time_ns: int
    work_ns: int
    split: Split
    warming_ranks: int
    counted_ranks: int
    counted_ns: int

    def step(self, number: int, kind: str | None = None, tokens: int | None = None) -> Step:
        left_out = None if self.counted_ranks else "warm-up" if self.warming_ranks else "partial"
        time = self.time_ns // self.ranks if left_out else self.counted_ns // self.counted_ranks
        return Step(number, time, self.work_ns // self.ranks, self.split, left_out, kind, tokens)


@dataclass
class Steps(Measure[StepTimes]):
    by_number: dict[int, _Sums] = field(default_factory=dict)
    source: str | None = None
    benchmark: Timing | None = None
    unrecorded: list[tuple[int, ...]] = field(default_factory=list)  # each rank's
    doubt: str | None = None
    causes: list[Cause] | None = None
    told: list[tuple[int, str, int | None]] | None = None  # each step's kind and tokens, on the first rank

    @staticmethod
    def reduce(file: File) -> Iterator["Steps"]:
        if stored := file.capture.facts.benchmark:
            yield Steps(benchmark=Timing(stored.times_ns, stored.clock))
        for rank in file.ranks:
            yield Steps(unrecorded=[true_steps(rank)], doubt=doubt_about_true_step(rank))
            told = rank.steps.drop_nulls("kind").select("step", "kind", "tokens").rows()
            source = next(iter(rank.steps["source"]), None)
            yield Steps(dict(_sums(rank)), source, causes=None if told else causes(rank), told=told or None)

    def finish(self, summary: Summary) -> StepTimes:
        told = {number: (kind, tokens) for number, kind, tokens in self.told or ()}
        steps = [sums.step(number, *told.get(number, ())) for number, sums in sorted(self.by_number.items())]
        times = {step.number: step.time_ns for step in steps if not step.left_out}

        def timing(numbers: Iterable[int]) -> Timing:
            return Timing(tuple(times[number] for number in numbers), self.source or "marker")

        kinds = [StepKind(numbers, timing(numbers)) for numbers in bands(times)]
        by_name = {
            name: [step.number for step in steps if step.kind == name and not step.left_out] for name in KINDS
        }
        if named := [
            StepKind(numbers, timing(numbers), name) for name, numbers in by_name.items() if numbers
        ]:
            kinds = sorted(named, key=lambda kind: kind.timing.mean_ns) if len(named) > 1 else []
        explained = self.causes if kinds and self.causes else []
        recorded = timing(times) if times else None
        # Ranks can differ in how many early steps they leave out, so their steps are paired from the last.
        together = zip(*map(reversed, self.unrecorded), strict=False)
        means = tuple(round(statistics.fmean(step)) for step in together)
        true = Timing(means[::-1], "wall") if means else None
        return StepTimes(steps, recorded, self.benchmark, true, kinds, explained, named, self.doubt)


def _sums(rank: Process) -> Iterator[tuple[int, _Sums]]:
    splits = [[0] * 4] * rank.steps.height
    if rank.activities and not rank.steps["start"].has_nulls():
        start, end = rank.steps["start"].to_numpy(), rank.steps["end"].to_numpy()
        first, *others = (activity.splits(start, end) for activity in rank.activities)
        splits = sum(others, first).tolist()
    listed = rank.steps.select("step", "time", "left_out").iter_rows()
    work = dict(rank.shown.group_by("step").agg(TIME).iter_rows())
    for (number, time, left_out), split in zip(listed, splits, strict=True):
        counts, warms = int(left_out is None), int(left_out == "warm-up")
        yield number, _Sums(1, time, work.get(number, 0), Split(*split), warms, counts, counts * time)
