"""The steps of a run with shapes only: where each begins and ends, what kinds there are, and which to show."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.errors import InputError
from pyprof.model.rounds import BAND_GAP
from pyprof.model.script_facts import KindOfStep
from pyprof.pretend.protocol import LONG_LOOP, Extent, Run
from pyprof.pretend.tables.launches import all_launches

_ALIKE = 0.02  # Steps whose times are this close are one and the same to a reader.
_MOST = 0.8  # of the steps
_MOST_PERIODS_TRIED = 2000
_MOST_SHOWN = 20  # steps that differ; each adds its rows to every table
_MOST_KINDS = 8


class Steps(NamedTuple):
    bounds: list[int]  # how many launches came before each step, and before the end of the last
    source: str  # what ended them: `optimizer`, `model` or `kernels`; or `whole`, for a script in one piece

    @property
    def total(self) -> int:
        return len(self.bounds) - 1

    @property
    def noun(self) -> str:
        return {"optimizer": "training step", "model": "call of the model"}.get(
            self.source, "turn of the loop"
        )


class Choice(NamedTuple):
    shown: range
    kinds: list[KindOfStep]  # the first is the usual one
    words: str  # what the figures are of


def steps_of(run: Run, launches: pl.DataFrame) -> Steps:
    """`launches` are the counted ones. What a stopped script had begun and not ended is no step."""
    first, end = launches["place"][0], launches["place"][-1] + 1
    ends = sorted({each for each in run.step_ends if each > first})
    if ends and run.has_optimizer_stepped:
        return Steps(
            [_start_of_training(run, launches.filter(pl.col("place") < ends[0])), *ends], "optimizer"
        )
    if ends:
        has_ended = run.out_of_time_after is None and run.error is None
        return Steps([first, *ends, end] if has_ended and end > ends[-1] else [first, *ends], "model")
    if turns := _turns(run):
        return Steps(turns, "kernels")
    return Steps([first, end], "whole")


def _start_of_training(run: Run, launches: pl.DataFrame) -> int:
    """Of the launches up to the first step's end, the first after any evaluation of the model to be trained."""
    sites = launches.unique("site", keep="first", maintain_order=True).select("place", "site").rows()
    evaluated: set[tuple[str | None, str | None]] = set()
    for place, number in sites:
        site = run.sites[number]
        if site.path and site.phase == "forward":
            if not site.records_gradients:
                evaluated.add((site.path, site.module_class))
            else:
                return place if (site.path, site.module_class) in evaluated else sites[0][0]
    return sites[0][0]


def _turns(run: Run) -> list[int]:
    """The bounds of a long loop that calls no model, for as long as its launches come from the same lines."""
    sites = all_launches(run)["site"].to_numpy()
    start = LONG_LOOP // 2
    if len(sites) < LONG_LOOP:
        return []
    sample = sites[start:LONG_LOOP]
    periods = np.flatnonzero(sample[1 : len(sample) // 2] == sample[0])[:_MOST_PERIODS_TRIED] + 1
    period = next((int(each) for each in periods if (sample[each:] == sample[:-each]).all()), None)
    if period is None:
        return []
    differs = np.flatnonzero(sites[period:] != sites[:-period])
    first = max(differs[differs < start], default=-1) + 1
    end = min(differs[differs >= start] + period, default=len(sites))
    return list(range(first, end + 1, period))


def choose(run: Run, timeline: pl.DataFrame, steps: Steps, extent: Extent, file: str) -> Choice:
    """The steps that were asked for, or else some of the usual kind."""
    times = times_between(timeline, steps.bounds)
    chosen = extent.chosen_steps
    if chosen is not None and chosen.start >= steps.total:
        raise InputError(file, f"ran {steps.total:,} step(s), and skip is {chosen.start}")
    if steps.source == "whole":
        is_whole = run.out_of_time_after is None and run.error is None
        words = "the whole script" if is_whole else "all that ran before the script was stopped"
        return Choice(range(1), [], f"{words}, less its set-up")
    groups, names = _kinds(run, timeline, steps, times)
    kinds = [_kind(name, group, times) for name, group in zip(names, groups, strict=True)]
    kinds += (
        each for each in _outside_steps(run, timeline, steps) if each.step_ns > _ALIKE * kinds[0].step_ns
    )
    ran = f"of {steps.total:,} that ran"
    if chosen is not None:
        shown = range(
            chosen.start, min(chosen.stop, steps.total, chosen.start + (extent.steps or _MOST_SHOWN))
        )
    elif steps.total == 1 and steps.source == "optimizer":
        return Choice(range(1), kinds, "the only training step, with the making of the optimizer's state")
    else:
        shown = _standing_for(groups[0], times)
    if len(shown) == 1:
        return Choice(shown, kinds, f"one {steps.noun} (step {shown[0]}), {ran}")
    return Choice(shown, kinds, f"steps {shown[0]} to {shown[-1]}, {ran}")


def times_between(timeline: pl.DataFrame, bounds: list[int]) -> np.ndarray:
    done = np.append(0, timeline["done"].to_numpy())
    return np.diff(done[np.searchsorted(timeline["place"].to_numpy(), bounds)])


def _kind(name: str, numbers: list[int], times: np.ndarray) -> KindOfStep:
    own = times[numbers]
    return KindOfStep(name, len(numbers), numbers[0], round(own.mean()), int(own.min()), int(own.max()))


def _kinds(
    run: Run, timeline: pl.DataFrame, steps: Steps, times: np.ndarray
) -> tuple[list[list[int]], list[str]]:
    """The step numbers and the name of each kind, the usual one first.

    Steps are of one kind if they run the same lines and their times lie in one band, or if they take as long.
    The first step stands apart, as it makes the optimizer's state or reads a prompt.
    """
    lines = _lines_of_steps(run, timeline, steps)
    by_lines: dict[frozenset[str], list[int]] = defaultdict(list)
    for number in range(min(1, steps.total - 1), steps.total):
        by_lines[frozenset(lines[number])].append(number)
    bands = [band for numbers in by_lines.values() for band in _bands(numbers, times)]
    usual, *others = sorted(bands, key=lambda band: (-len(band), times[band].mean()))
    usual_ns, usual_lines = times[usual].mean(), set(lines[usual[0]])
    groups, names = [usual], [steps.noun]
    for band in others:
        band_ns = times[band].mean()
        extra = next((line for line in lines[band[0]] if line not in usual_lines), None)
        if abs(band_ns - usual_ns) <= _ALIKE * usual_ns:
            groups[0] = sorted(groups[0] + band)
        elif len(groups) == _MOST_KINDS:
            groups[-1], names[-1] = sorted(groups[-1] + band), "other steps"
        else:
            groups.append(band)
            size = "longer" if band_ns > usual_ns else "shorter"
            names.append(f"{steps.noun} that also runs {extra}" if extra else f"{size} {steps.noun}")
    if steps.total == 1:
        return groups, names
    if abs(times[0] - usual_ns) <= _ALIKE * usual_ns:
        return [[0, *groups[0]], *groups[1:]], names
    return [*groups, [0]], [*names, f"first {steps.noun}"]


def _lines_of_steps(run: Run, timeline: pl.DataFrame, steps: Steps) -> list[list[str]]:
    """The lines that each step runs, in the order in which it first comes to them."""

    @cache
    def lines_of(sites: tuple[int, ...]) -> list[str]:
        return list(dict.fromkeys(line for site in sites for line in run.sites[site].stack))

    numbered = timeline.select("site", step=np.searchsorted(steps.bounds, timeline["place"], "right") - 1)
    sites = dict(numbered.group_by("step").agg(pl.col("site").unique(maintain_order=True)).iter_rows())
    return [lines_of(tuple(sites.get(number, ()))) for number in range(steps.total)]


def _bands(numbers: list[int], times: np.ndarray) -> list[list[int]]:
    ordered = np.array(sorted(numbers, key=times.__getitem__))
    gaps = np.flatnonzero(times[ordered[1:]] > BAND_GAP * times[ordered[:-1]]) + 1
    return [sorted(band.tolist()) for band in np.split(ordered, gaps)]


def _outside_steps(run: Run, timeline: pl.DataFrame, steps: Steps) -> Iterator[KindOfStep]:
    """What a training script runs before its first step and after its last, such as an evaluation."""
    if steps.source != "optimizer":
        return
    before, _, after = map(
        int, times_between(timeline, [0, steps.bounds[0], steps.bounds[-1], timeline["place"][-1] + 1])
    )
    yield KindOfStep("before the training", 1, None, before, before, before)
    if run.out_of_time_after is None and run.error is None:
        yield KindOfStep("after the training", 1, None, after, after, after)


def _standing_for(numbers: list[int], times: np.ndarray) -> range:
    """One of these steps if most are alike. Otherwise several in a row, so that their timeline has no holes."""
    numbers = [number for number in numbers if number] or numbers
    median = np.median(times[numbers])
    alike = [number for number in numbers if abs(times[number] - median) <= _ALIKE * median]
    if len(alike) >= _MOST * len(numbers):
        typical = min(alike, key=lambda number: abs(times[number] - median))
        return range(typical, typical + 1)
    longest = max(np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) > 1) + 1), key=len)
    first = int(longest[0]) + max(0, len(longest) - _MOST_SHOWN) // 2
    return range(first, first + min(len(longest), _MOST_SHOWN))
