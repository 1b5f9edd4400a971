"""Compares two runs, telling more work from slower work, and both from noise."""

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace

from pyprof.analysis.comparison import doubts
from pyprof.analysis.comparison.memory_diff import MemoryDiff, compare_memory
from pyprof.analysis.comparison.noise import Sample, noise
from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.disturbance import Disturbance
from pyprof.analysis.measures.groups import ByName, Groups
from pyprof.analysis.measures.runs import Runs
from pyprof.analysis.measures.steps import Steps, Timing
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Idle, Split, Totals, add_into
from pyprof.model.errors import PyprofError

EXPLAINED_SHARE = 0.5  # a change is put down to the amount of work if that explains most of it
SAME_SHARE = 0.02  # a group's smaller change is none, however steady its steps
LARGEST_NOISE = 1.5  # times that differ by a larger factor are a change, however much the steps vary
FEWEST_ORDERS = 50  # of the two sides' runs, for them to be apart by chance only rarely
ALIKE_LENGTHS = 1.25  # A much longer run has a faster fastest step by chance alone.
PRICED_SHARE = 0.95  # with less of a group priced, its calls measure its work

_VENDOR = re.compile(r"^_?(cudnn|miopen|mkldnn|native)_")
_SAME_OPS = (
    (re.compile(r"\w*conv\w*_backward\w*"), "convolution_backward"),
    (re.compile(r"\w*convolution(_transpose)?|conv(_transpose)?[123]d"), "convolution"),
    (re.compile(r"\w*_attention\w*_backward"), "attention_backward"),
    (re.compile(r"\w*_attention(_forward|_for_cpu)?"), "attention"),
)


@dataclass(frozen=True)
class Figures:
    """The figures of one group in one step."""

    time_ns: float
    calls: float
    flops: float | None
    bytes: float | None


@dataclass(frozen=True)
class Change:
    name: str
    shape: str | None
    old: Figures | None
    new: Figures | None
    work_ns: float  # what the change in work would cost at the old speed, but no more than the new time
    speed_ns: float  # the rest
    work_measure: str | None  # flops, bytes or calls
    noise_ns: float | None
    verdict: str  # same, noise, new, gone, more work, less work, slower or faster

    @property
    def delta_ns(self) -> float:
        return (self.new.time_ns if self.new else 0) - (self.old.time_ns if self.old else 0)

    @property
    def label(self) -> str:
        return f"{self.name} {self.shape}" if self.shape else self.name


@dataclass(frozen=True)
class Side:
    summary: Summary
    timing: Timing  # what is compared
    parts: dict[str, float | None]  # `Split`'s fields, for one step of one rank
    idle: dict[str, float | None]  # and `Idle`'s
    runs: int  # if there are several, `timing` has one time for each

    @property
    def divisor(self) -> int:
        return _divisor(self.summary)


@dataclass(frozen=True)
class Diff:
    key: str
    per_step: bool
    measure: str  # benchmark, true steps, steps, span (first work to last) or work (summed)
    old: Side
    new: Side
    noise_ns: float | None
    changes: list[Change]  # largest first
    findings_gone: list[str]
    findings_new: list[str]
    notes: list[str]
    memory: MemoryDiff | None = None
    fastest_change: float | None = None  # of the runs' fastest steps, if that is beyond their own noise
    doubts: list[str] = field(default_factory=list)  # why the times and counts can't be compared
    idle_filters: list[str] = field(default_factory=list)  # about values of filters that match nothing
    only_one_has_steps: str | None = None  # old or new
    # There are few true steps, so the recorded ones can confirm a change that those alone leave within noise.
    recorded_steps_agree: bool = False

    @property
    def delta_ns(self) -> float:
        return self.new.timing.mean_ns - self.old.timing.mean_ns

    @property
    def change(self) -> float | None:
        return self.delta_ns / self.old.timing.mean_ns if self.old.timing.mean_ns else None

    @property
    def verdict(self) -> str:
        if self.doubts:
            return "unknown"
        if not self.delta_ns:
            return "same"
        if not (self.is_beyond_noise or self.delta_ns * (self.fastest_change or 0) > 0):
            return "noise"
        return "slower" if self.delta_ns > 0 else "faster"

    @property
    def is_beyond_noise(self) -> bool:
        """Whether the compared times, alone or with the recorded steps, differ by more than their noise."""
        is_noise = _is_noise(self.old.timing.mean_ns, self.new.timing.mean_ns, self.noise_ns)
        return self.runs_are_apart or self.recorded_steps_agree or not is_noise

    @property
    def runs_are_apart(self) -> bool:
        """Whether every run of one side beats every run of the other, which one stray run cannot undo."""
        old, new = self.old.timing.times_ns, self.new.timing.times_ns
        orders = math.comb(self.old.runs + self.new.runs, self.old.runs)
        return (
            min(self.old.runs, self.new.runs) > 1
            and orders >= FEWEST_ORDERS
            and (max(old) < min(new) or max(new) < min(old))
        )

    def exceeds(self, percent: float) -> bool:
        return self.is_over(percent) and (self.is_beyond_noise or (self.fastest_change or 0) > percent / 100)

    def is_over(self, percent: float) -> bool:
        """Whether the change exceeds the limit, even if that may be by chance."""
        return self.delta_ns > percent / 100 * self.old.timing.mean_ns


def _is_noise(old_ns: float, new_ns: float, noise_ns: float | None) -> bool:
    return abs(new_ns - old_ns) <= (noise_ns or 0) and max(old_ns, new_ns) <= LARGEST_NOISE * min(
        old_ns, new_ns
    )


def compare(summarise: Callable[[int, bool], Summary]) -> Diff:
    """Compares two runs. `summarise(side, per_step)` must set `Request.noise`; side 0 is the old run, 1 the new."""
    old, new = summarise(0, True), summarise(1, True)
    memory = compare_memory(old, new)
    if old.has_work != new.has_work and not memory:
        raise PyprofError(f"one run has no work to compare: {next(doubts.about_work(old, new))}")
    notes, with_steps = [], None
    if old.per_step != new.per_step:
        with_steps = "old" if old.per_step else "new"
        notes.append(f"Only the {with_steps} run has whole steps, so whole captures are compared.")
        old, new = (summarise(0, False), new) if old.per_step else (old, summarise(1, False))
    elif not old.per_step and old.has_work:
        notes.append("Neither run has whole steps, so whole captures are compared.")
    measure = _measure(old, new)
    sides = [_side(summary, measure) for summary in (old, new)]
    if (sides[0].runs > 1) != (
        sides[1].runs > 1
    ):  # the lone run is one measurement, however many steps it has
        sides = [
            each if each.runs > 1 else replace(each, timing=Timing((round(each.timing.median_ns),), "runs"))
            for each in sides
        ]
    key = old.request.keys[0]
    ids = [[finding.id for finding in summary[Findings]] for summary in (old, new)]
    unsound = [*doubts.about_recordings(old, new), *doubts.about_work(old, new)]
    return Diff(
        key=key,
        per_step=old.per_step,
        measure=measure,
        old=sides[0],
        new=sides[1],
        noise_ns=_noise_of(sides[0].timing, sides[1].timing),
        changes=_changes(old, new, key),
        findings_gone=[name for name in ids[0] if name not in ids[1]],
        findings_new=[name for name in ids[1] if name not in ids[0]],
        notes=notes + _cautions(old, new, measure),
        memory=memory,
        fastest_change=_fastest_change(old, new, measure),
        doubts=list(dict.fromkeys(unsound)),
        idle_filters=list(doubts.about_filters(old, new)),
        only_one_has_steps=with_steps,
        recorded_steps_agree=measure == "true steps" and _recorded_steps_agree(*sides),
    )


def _recorded_steps_agree(old: Side, new: Side) -> bool:
    before, after = (_timing(side.summary, "steps") for side in (old, new))
    delta, chance = after.mean_ns - before.mean_ns, _noise_of(before, after)
    is_the_same_way = delta * (new.timing.mean_ns - old.timing.mean_ns) > 0
    return is_the_same_way and old.runs == new.runs == 1 and chance is not None and abs(delta) > chance


def _noise_of(old: Timing, new: Timing) -> float | None:
    return noise(*(Sample(len(each.times_ns), _squared(each.deviation_ns)) for each in (old, new)))


def _fastest_change(old: Summary, new: Summary, measure: str) -> float | None:
    """Other work on the machine only ever adds time, so it moves a run's fastest step far less than its median."""
    sides = old[Runs], new[Runs]
    counts = [run.get(f"count of {measure}", 0) for runs in sides for run in runs]
    if not all(sides) or not 0 < max(counts) <= ALIKE_LENGTHS * min(counts):
        return None
    before, after = (
        Timing(tuple(round(run[f"fastest {measure}"]) for run in runs), "runs") for runs in sides
    )
    delta = after.mean_ns - before.mean_ns
    return delta / before.mean_ns if before.mean_ns and abs(delta) > (_noise_of(before, after) or 0) else None


def _squared(value: float | None) -> float | None:
    return None if value is None else value**2


def _measure(old: Summary, new: Summary) -> str:
    """The best clock that both runs have."""
    if old[Steps].benchmark and new[Steps].benchmark and not str(old.request.selection):
        return "benchmark"
    if not (old[WallTime] and new[WallTime]):
        return "work"
    if old[Steps].unrecorded and new[Steps].unrecorded and old.per_step and not str(old.request.selection):
        return "true steps"
    return "steps" if old.per_step else "span"


def _timing(summary: Summary, measure: str) -> Timing:
    steps, devices, runs = summary[Steps], summary[Devices], summary[Runs]
    if runs and all(measure in run for run in runs):
        return Timing(tuple(round(run[measure]) for run in runs), "runs")
    repeated = {"benchmark": steps.benchmark, "true steps": steps.unrecorded, "steps": steps.timing}
    if timing := repeated.get(measure):
        return timing
    if measure == "span":
        return Timing(
            ((devices.span_ns or 0) // max(sum(devices.counts.values()), summary.run.ranks),), measure
        )
    if summary.per_step:
        return Timing(tuple(step.work_ns for step in steps.each if not step.left_out), measure)
    return Timing((summary[Groups].total.time_ns // _divisor(summary),), measure)


def _divisor(summary: Summary) -> int:
    return summary.divisor if summary.per_step else summary.run.ranks or 1


def _side(summary: Summary, measure: str) -> Side:
    wall = summary[WallTime] if bool(summary.scope_steps) == summary.per_step else None

    def parts(times: Split | Idle) -> dict[str, float | None]:
        return {name: ns / _divisor(summary) if wall else None for name, ns in asdict(times).items()}

    times = wall or WallTime()
    timing = _timing(summary, measure)
    runs = len(timing.times_ns) if timing.source == "runs" else 1
    return Side(summary, timing, parts(times.split), parts(times.idle), runs)


def _cautions(old: Summary, new: Summary, measure: str) -> list[str]:
    notes = []
    if set(old[Devices].counts) != set(new[Devices].counts):
        notes.append(
            f"The devices differ: {', '.join(old[Devices].counts)}; then {', '.join(new[Devices].counts)}."
        )
    if old.formats != new.formats:
        notes.append("The collectors differ, and so does the time that they add on the host.")
    ranks = [side.run.ranks // (len(side[Runs]) or 1) for side in (old, new)]
    if ranks[0] != ranks[1]:
        notes.append(f"The number of ranks went from {ranks[0]:,} to {ranks[1]:,}; figures are per rank.")
    for name, side in (("old", old), ("new", new)):
        if side.per_step and side[Steps].kinds:
            notes.append(
                f"The {name} run has {len(side[Steps].kinds)} kinds of step; compare one with --step."
            )
        if sign := side[Disturbance]:
            notes.append(f"The {name} run was disturbed: {sign}. Record it again.")
    if measure == "true steps":
        notes.append("The tables are of the recorded steps, which include the recording's overhead.")
    elif measure == "steps" and bool(old[Steps].unrecorded) != bool(new[Steps].unrecorded):
        notes.append("Only one run has a true step, so the recorded steps are compared.")
    if bool(old[Steps].benchmark) != bool(new[Steps].benchmark):
        notes.append("Only one run has benchmark timings, so the recorded times are compared.")
    return notes


def _figures(summary: Summary, totals: Totals | None) -> Figures | None:
    if totals is None:
        return None
    per = _divisor(summary)
    priced = totals.priced_count and totals.priced_ns >= PRICED_SHARE * totals.time_ns
    # Helpers are how a library does the work, not how much there is.
    own_bytes = totals.known_bytes - totals.helper_bytes or totals.known_bytes
    costs = (totals.known_flops / per, own_bytes / per) if priced else (None, None)
    return Figures(totals.time_ns / per, totals.calls / per, *costs)


def _sample(summary: Summary, totals: Totals) -> Sample:
    """The ranks of one step are not independent, so only steps count as measurements."""
    timing = summary[Steps].timing
    steps = len(timing.times_ns) if summary.per_step and timing else 1
    if steps < 2:
        return Sample(1, None)
    count = summary.run.counted_steps
    return Sample(steps, max(totals.step_squares * count - totals.time_ns**2, 0) / (count * (count - 1)))


def _work_measure(old: Figures, new: Figures, totals: Totals) -> str:
    """Chooses FLOPs or bytes, whichever limited the old run, or the number of calls if both are unknown."""
    multiplies = totals.example.category in ("gemm", "conv", "attention", "rnn")
    if old.flops and new.flops and (totals.bound == "compute" or (multiplies and not totals.bound)):
        return "flops"
    return "bytes" if old.bytes and new.bytes else "calls"


def _common_name(op: str) -> str:
    for pattern, name in _SAME_OPS:
        if pattern.fullmatch(op):
            return name
    return _VENDOR.sub("", op)


def _with_common_names(groups: ByName, others: ByName) -> ByName:
    """Gives one name to an op that the other run has under another vendor's or collector's name."""
    theirs = {op for op, _ in others}
    alone = {op for op, _ in groups} - theirs
    wanted = {_common_name(op) for op in theirs - {op for op, _ in groups}}
    renamed: ByName = {}
    for (op, shape), totals in groups.items():
        common = _common_name(op) if op in alone else op
        add_into(renamed, {(common if common in wanted else op, shape): totals})
    return renamed


def _changes(old: Summary, new: Summary, key: str) -> list[Change]:
    before, after = (
        {(group.name, group.shape): group.totals for group in side[Groups].by[key]} for side in (old, new)
    )
    if key in ("op", "shape"):
        before, after = _with_common_names(before, after), _with_common_names(after, before)
    changes = []
    for name in {**before, **after}:
        was, now = _figures(old, before.get(name)), _figures(new, after.get(name))
        delta = (now.time_ns if now else 0) - (was.time_ns if was else 0)
        if not (was and now):
            changes.append(Change(*name, was, now, delta, 0, None, None, "new" if now else "gone"))
            continue
        measure = _work_measure(was, now, before[name])
        amounts = getattr(was, measure), getattr(now, measure)
        # A tiny op's time is nearly all latency, so its speed says nothing of what much more work costs.
        work = min(was.time_ns * (amounts[1] / amounts[0] - 1), now.time_ns) if amounts[0] else 0.0
        chance = noise(_sample(old, before[name]), _sample(new, after[name]))
        verdict = _verdict(delta, work, chance, was.time_ns)
        changes.append(Change(*name, was, now, work, delta - work, measure, chance, verdict))
    return sorted(changes, key=lambda change: (-abs(change.delta_ns), change.label))


def _verdict(delta: float, work: float, chance: float | None, old_ns: float) -> str:
    if abs(delta) <= SAME_SHARE * old_ns:
        return "same"
    if work / delta >= EXPLAINED_SHARE:  # work is counted, not timed, so no noise can hide it
        return "more work" if delta > 0 else "less work"
    if _is_noise(old_ns, old_ns + delta, chance):
        return "noise"
    return "slower" if delta > 0 else "faster"
