"""How long a step took."""

from collections.abc import Iterator
from dataclasses import asdict

from pyprof.analysis.explore.periods import CAPTURE, STEP
from pyprof.analysis.measures.completeness import Completeness
from pyprof.analysis.measures.disturbance import Disturbance
from pyprof.analysis.measures.serving import Served, Serving
from pyprof.analysis.measures.steps import StepKind, Steps, Timing
from pyprof.analysis.units import amount, counted, duration, percent, share_of
from pyprof.report.sections.blocks import Card, Fact
from pyprof.report.sections.section import Record, Section
from pyprof.report.sections.wall_time import idle_names

NAMED_STEPS = 4  # a sentence lists this many step numbers, and counts the rest
_LONGEST_NAME = 60  # so that a kernel's name fits a line
_STEP_SOURCES = {
    "optimizer": "found from the optimizer",
    "model": "one for each call of the model",
    "kernels": "found from repeating kernels",
}
_RECORD_AGAIN = (
    "Other programs, throttling or a one-off event such as compiling disturbed this recording, so its times "
    "and savings are unreliable. Record again on a quiet machine."
)
_CLOCKS = {"cuda-events": "CUDA events", "wall": "the wall clock"}


class StepSection(Section):
    follows_period = follows_rank = True

    def facts(self) -> Iterator[Fact]:
        period = self.page.scope.period if self.page else STEP
        for fact in self.timings():
            if period == CAPTURE and fact.label != "Benchmark":
                continue
            # The unrecorded steps were of every kind, so they can't be set beside one kind.
            if period == STEP or fact.label != "True step":
                yield fact

    def timings(self) -> Iterator[Fact]:
        steps = self.summary[Steps]
        if benchmark := steps.benchmark:
            runs, clock = (
                counted(len(benchmark.times_ns), "run"),
                _CLOCKS.get(benchmark.source, benchmark.source),
            )
            how = f"median {duration(benchmark.median_ns)}, over {runs} without markers, by {clock}"
            yield _timed("Benchmark", benchmark, f", {how}")
        if true := steps.unrecorded:
            how = f" over {counted(len(true.times_ns), 'step')} with no recording; savings are of this step"
            yield _timed("True step", true, how)
        left_out = [step.left_out for step in steps.each]
        omitted = " and ".join(
            f"{left_out.count(why):,} {why}" for why in ("partial", "warm-up") if why in left_out
        )
        if timing := steps.timing:
            asides = [_STEP_SOURCES.get(timing.source), omitted and f"{omitted} left out"]
            if self.summary[Completeness].unsure_of_steps:
                asides[0] = "found from repeating kernels, which we can't tell from a model's layers"
            aside = f" ({'; '.join(filter(None, asides))})" if any(asides) else ""
            work = " of summed work" if self.summary.run.untimed_files else ""
            if steps.named:
                yield from self._named(work + aside)
            elif steps.kinds:
                yield self._kinds(work + aside)
            else:
                how = f"{work} over {counted(len(timing.times_ns), 'step')}{aside}"
                if true and true.mean_ns:
                    how += f", {timing.mean_ns / true.mean_ns:.2f} times as long; the tables are of these"
                yield _timed("Recorded" if true else "Step", timing, how)
        elif omitted:
            yield Fact("Step", f"no whole step ({omitted})")
        if steps.doubt:
            yield Fact("True step", f"unknown: {steps.doubt}. Record again, with a larger --skip.")
        if sign := self.summary[Disturbance]:
            yield Fact("Disturbed", f"{sign[0].upper()}{sign[1:]}. {_RECORD_AGAIN}")

    def record(self) -> Record:
        steps, served = self.summary[Steps], self.summary[Serving]
        return {
            "step_time": timing_record(steps.timing),
            "unrecorded_step_time": timing_record(steps.unrecorded),
            "disturbed": self.summary[Disturbance],
            "benchmark": timing_record(steps.benchmark),
            "steps": list(map(asdict, steps.each)),
            "step_kinds": [
                {"name": None, "steps": numbers, "time": timing_record(timing)}
                | (served[name]._asdict() if name in served else {})
                for numbers, timing, name in steps.named or steps.kinds
            ],
            "step_differences": [cause._asdict() for cause in steps.causes],
        }

    @property
    def _how_to_choose(self) -> str:
        return "one at the top of the page" if self.page else "with --step"

    def _named(self, aside: str) -> Iterator[Fact]:
        kinds = self.summary[Steps].named
        for kind in kinds:
            name = kind.name or ""
            how = f" in {_which(kind)}{aside if kind is kinds[-1] else ''}"
            if served := self.summary[Serving].get(name):
                how += f": {_load(served)}. {_floor(served, kind.timing)}"
            if len(kinds) > 1 and kind is kinds[-1]:
                how += f" The figures below mix the kinds; choose {self._how_to_choose}."
            yield _timed(name.capitalize(), kind.timing, how)

    def _kinds(self, aside: str) -> Fact:
        steps, names = self.summary[Steps], idle_names(self.summary)
        *faster, slowest = (f"{spread(kind.timing)} in {_which(kind)}" for kind in steps.kinds)
        count = "two" if len(steps.kinds) == 2 else len(steps.kinds)
        text = f"{count} kinds of step: {', '.join(faster)}, and {slowest}{aside}."
        if steps.causes:
            extras = ", ".join(
                f"{duration(ns)} more "
                + (f"idle ({names[name]})" if is_idle else f"in {name[:_LONGEST_NAME]}")
                for name, is_idle, ns in steps.causes
            )
            text += f" The slow kind spends {extras}."
        text += f" The figures below mix them; choose {self._how_to_choose}."
        times = " or ".join(duration(kind.timing.mean_ns) for kind in steps.kinds)
        return Fact("Step", text, [Card("Step", times, text)])


def _load(served: Served) -> str:
    if served.requests is None:
        return "told by its kernels, with its tokens unknown"
    requests = counted(served.requests, "request")
    if served.tokens is None:
        return requests
    return f"{counted(served.tokens, 'token')} of {requests}, {duration(served.time_per_token_ns)} a token"


def _floor(served: Served, timing: Timing) -> str:
    if served.weight_bytes is None:
        why = (
            f"{percent(served.unpriced_share)} of the work is"
            if served.unpriced_share
            else "its products are"
        )
        return f"Its floor is unknown, as {why} not priced."
    read = f"Reading {amount(served.weight_bytes, 'B')} of weights and {amount(served.cache_bytes, 'B')} of cache"
    if served.floor_ns is None:
        return f"{read} sets its floor; for the time, pass --device."
    share = percent(share_of(served.floor_ns, timing.mean_ns))
    return f"{read} sets a floor of {duration(served.floor_ns)}, {share} of the step."


def _which(kind: StepKind) -> str:
    numbers = kind.numbers
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"steps {numbers[0]}-{numbers[-1]}"
    rest = f" and {len(numbers) - NAMED_STEPS:,} more" if len(numbers) > NAMED_STEPS else ""
    noun = "steps" if len(numbers) > 1 else "step"
    return f"{noun} {','.join(map(str, numbers[:NAMED_STEPS]))}{rest}"


def _deviation(timing: Timing) -> str:
    return "" if timing.deviation_ns is None else f" +/- {duration(timing.deviation_ns)}"


def spread(timing: Timing) -> str:
    return duration(timing.mean_ns) + _deviation(timing)


def _timed(label: str, timing: Timing, how: str) -> Fact:
    card = Card(label, duration(timing.mean_ns), (_deviation(timing) + how).lstrip(", "))
    return Fact(label, spread(timing) + how, [card])


def timing_record(timing: Timing | None) -> Record | None:
    if not timing:
        return None
    figures = {name: getattr(timing, name) for name in ("mean_ns", "deviation_ns", "median_ns", "source")}
    return {"count": len(timing.times_ns), **figures}
