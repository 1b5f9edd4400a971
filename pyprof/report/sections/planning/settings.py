"""The one table that compares a script's settings, and marks the largest that fits and the cheapest."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pyprof.analysis.measures.pretended_script import Fit
from pyprof.analysis.prediction.predicting import Answer, Prediction
from pyprof.analysis.prediction.settings import Failure, Setting
from pyprof.analysis.units import amount, duration, estimate, number
from pyprof.report.sections.blocks import Cell, Column, Fact, Figure, Row, Table, figure
from pyprof.report.sections.other_gpus import compared_groups
from pyprof.report.sections.planning.answers import answer_record, money, why_wider
from pyprof.report.sections.planning.figures import Figures
from pyprof.report.sections.section import Record

LARGEST, CHEAPEST, FASTEST = "largest", "cheapest", "fastest"
SIGNS = {LARGEST: "*", CHEAPEST: "$"}
_MEANINGS: dict[Fit, str] = {
    "so far": "the steps that ran fit, but the script was not seen to its end",
    "barely": "it takes nearly all the memory, and may run out",
}
_CLOSE = 1.1  # Predictions are off by about a tenth, so a smaller lead may not be real.


class Candidate(NamedTuple):
    """A row of the table."""

    setting: Setting
    figures: Figures | None
    failure: str | None = None

    @property
    def fit(self) -> Fit | None:
        script = self.figures and self.figures.prediction.script
        return script.fit if script else None

    @property
    def memory_bytes(self) -> int | None:
        script = self.figures and self.figures.prediction.script
        return script.total_bytes if script else None


class Unit(NamedTuple):
    """What the settings' speeds and costs are compared in."""

    noun: str
    in_a_step: Callable[[Figures], float | None]
    cost: str  # the field of `Costs`
    heading: str


_UNITS = (
    Unit("tokens", lambda figures: figures.consumed.tokens, "billion_tokens", "cost/1B"),
    Unit("samples", lambda figures: figures.consumed.samples, "million_samples", "cost/1M"),
)
_STEPS = Unit("steps", lambda figures: 1, "thousand_steps", "cost/1k")


class SettingsSection:
    def __init__(self, answers: Sequence[Answer]) -> None:
        self.candidates = [
            Candidate(each.setting, None, each.reason)
            if isinstance(each, Failure)
            else Candidate(each.setting, Figures(each))
            for each in answers
        ]
        self._made = [(candidate, candidate.figures) for candidate in self.candidates if candidate.figures]
        self._fitting = [
            (candidate, figures) for candidate, figures in self._made if candidate.fit in ("yes", "so far")
        ]
        self._unit = next(
            (unit for unit in _UNITS if any(unit.in_a_step(own) for _, own in self._made)), _STEPS
        )
        self.varies_devices, self.varies_gpus, self.varies_arguments = (
            len(set(values)) > 1
            for values in zip(*(candidate.setting for candidate in self.candidates), strict=True)
        )

    def _rate(self, figures: Figures) -> float | None:
        return figures.per_second(self._unit.in_a_step(figures))

    def _cost(self, figures: Figures) -> float | None:
        return figures.costs and getattr(figures.costs, self._unit.cost)

    def _ranked(self, key: Callable[[Figures], float | None]) -> list[tuple[float, Setting]]:
        """The settings that fit, the least first. Steps can be compared only if they do the same work."""
        if self._unit is _STEPS and (self.varies_gpus or self.varies_arguments):
            return []
        known = [
            (value, candidate.setting) for candidate, figures in self._fitting if (value := key(figures))
        ]
        return sorted(known, key=lambda each: each[0])

    @cached_property
    def _largest(self) -> list[Setting]:
        """The first swept argument's largest value that fits, for each choice of the rest; or else the most GPUs."""
        rivals: dict[Any, list[Candidate]] = defaultdict(list)
        for candidate, _ in self._fitting if self.varies_arguments or self.varies_gpus else ():
            device, gpus, swept = candidate.setting
            rivals[(device, gpus, swept[1:]) if self.varies_arguments else device].append(candidate)
        return [max(candidates, key=self._size).setting for candidates in rivals.values()]

    def _size(self, candidate: Candidate) -> float:
        if not self.varies_arguments:
            return candidate.setting.gpus
        if all(_as_number(each.setting.swept[0][1]) is not None for each in self.candidates):
            return float(candidate.setting.swept[0][1])
        return candidate.memory_bytes or 0

    @cached_property
    def marked(self) -> dict[str, list[Setting]]:
        cheapest, fastest = self._ranked(self._cost)[:1], self._ranked(self._rate)[-1:]
        return {
            LARGEST: self._largest,
            CHEAPEST: [setting for _, setting in cheapest],
            FASTEST: [setting for _, setting in fastest],
        }

    def marks(self, setting: Setting) -> list[str]:
        return [mark for mark, settings in self.marked.items() if setting in settings]

    @cached_property
    def featured(self) -> Prediction:
        """The one that is shown in full. If none fits, it is the nearest to fitting, whose findings may help."""
        best = [*self.marked[CHEAPEST], *self.marked[FASTEST], *self.marked[LARGEST]]
        _, figures = min(
            self._made,
            key=lambda each: (
                best.index(each[0].setting) if each[0].setting in best else math.inf,
                _fullness(each[1]),
            ),
        )
        return figures.prediction

    def table(self) -> Table:
        unit = self._unit
        shown: list[tuple[Column, Callable[[Figures], Figure]]] = [
            (Column("step", "The predicted time of one step"), lambda own: figure(own.step_ns, duration)),
            (Column("range", "How far the step may be off, on its wider side"), _spread),
        ]
        if unit is not _STEPS:
            shown.append(
                (Column(f"{unit.noun}/s", "Of the whole job"), lambda own: figure(self._rate(own), _rate))
            )
        shown.append(
            (
                Column("MFU", "Model FLOPs utilisation"),
                lambda own: figure(own.utilisation.share, _whole_percent),
            )
        )
        if any(figures.communication_ns for _, figures in self._made):
            about = "Exposed communication, as a share of the step"
            shown.append((Column("comm", about), lambda own: figure(own.exposed_share, _whole_percent)))
        if any(figures.costs for _, figures in self._made):
            shown.append((Column(unit.heading, self._cost_unit), lambda own: figure(self._cost(own), money)))
        names = [Column("GPU", kind="name")]
        names += [Column("GPUs")] if any(candidate.setting.gpus > 1 for candidate in self.candidates) else []
        has_counts = len(names) > 1
        names += [Column(name) for name, _ in self.candidates[0].setting.swept]
        rows = []
        for candidate in self.candidates:
            device, gpus, swept = candidate.setting
            signs = "".join(SIGNS.get(mark, "") for mark in self.marks(candidate.setting))
            cells: list[Cell] = [
                device,
                *([figure(gpus, number)] if has_counts else []),
                *(Figure(_as_number(value) or value, value) for _, value in swept),
                *(cell(candidate.figures) if candidate.figures else Figure(None, "-") for _, cell in shown),
                figure(candidate.memory_bytes, lambda size: amount(size, "B")),
                candidate.failure or f"{candidate.fit} {signs}".strip(),
            ]
            rows.append(Row(cells))
        memory = Column("memory", "The peak on one GPU, with its context and buffers")
        columns = [*names, *(column for column, _ in shown), memory, Column("fits", kind="prose")]
        return Table(columns, rows, note=" ".join(self._legend()), label="Settings")

    def compared_ops(self, top: int | None) -> list[Table]:
        """The time of each op on each GPU, where nothing but the GPU differs."""
        if self.varies_gpus or self.varies_arguments or len(self._made) < 2:
            return []
        return [compared_groups([figures.prediction for _, figures in self._made], top)]

    @property
    def _cost_unit(self) -> str:
        return "For a " + self._unit.cost.replace("_", " ")

    def _legend(self) -> Iterator[str]:
        if self.marked[LARGEST]:
            what = (
                f"largest {self.candidates[0].setting.swept[0][0]}"
                if self.varies_arguments
                else "largest job"
            )
            yield f"{SIGNS[LARGEST]} is the {what} that was seen to fit."
        if self.marked[CHEAPEST]:
            yield f"{SIGNS[CHEAPEST]} is the cheapest that fits."
        if any(figures.costs for _, figures in self._made):
            yield f"Costs are {self._cost_unit.lower()}."
        fits = {candidate.fit for candidate in self.candidates}
        yield from (f'"{fit}": {meaning}.' for fit, meaning in _MEANINGS.items() if fit in fits)
        doubts = (
            _why_unknown(figures.prediction) for candidate, figures in self._made if candidate.fit == "?"
        )
        yield from (f'"?": {doubt}.' for doubt in dict.fromkeys(doubts))

    def facts(self) -> Iterator[Fact]:
        if not self._fitting:
            yield Fact("Largest", "None of these settings is known to fit.")
        elif len(self.marked[LARGEST]) == 1:
            yield Fact("Largest", f"{self.marked[LARGEST][0]}.")
        if self.varies_gpus and 0 < len(self._fitting) < len(self._made):
            fewest: dict[str, Setting] = {}
            for candidate, _ in sorted(self._fitting, key=lambda each: each[0].setting.gpus):
                fewest.setdefault(candidate.setting.device, candidate.setting)
            yield Fact(
                "Fewest", f"GPUs on which it fits: {'; '.join(each.hardware for each in fewest.values())}."
            )
        if rates := self._ranked(self._rate)[::-1]:
            yield Fact("Fastest", _leader(rates, f"{estimate(rates[0][0])} {self._unit.noun} a second"))
        elif self._fitting:
            yield Fact(
                "Fastest", "We can't tell, as the steps' sizes are not known. Give --samples or --tokens."
            )
        if costs := self._ranked(self._cost):
            yield Fact("Cheapest", _leader(costs, f"{money(costs[0][0])} {self._cost_unit.lower()}"))
            doubtful = [
                (self._cost(own) or math.inf, each.setting)
                for each, own in self._made
                if each.fit in ("?", "barely")
            ]
            if doubtful and min(doubtful)[0] * _CLOSE < costs[0][0]:
                yield Fact("Cheapest", f"{min(doubtful)[1]} would cost less, if it fits.")
        unchecked = tuple(
            dict.fromkeys(name for _, figures in self._made for name in figures.times.unchecked)
        )
        if unchecked:
            yield Fact("Range", why_wider(unchecked))
        yield from self._notes_of_the_others()

    def _notes_of_the_others(self) -> Iterator[Fact]:
        """What is to be said only of settings that are not shown in full. Notes that differ in figures are one."""
        seen = set()
        for prediction in (self.featured, *(figures.prediction for _, figures in self._made)):
            for note in prediction.script.facts.notes if prediction.script else ():
                gist = re.sub(r"(?<!\w)[\d.,]+", "", note)
                if gist not in seen and prediction is not self.featured:
                    yield Fact("Note", f"{prediction.setting}: {note}")
                seen.add(gist)

    def record(self) -> Record:
        def row(candidate: Candidate) -> Record:
            device, gpus, swept = candidate.setting
            own = {"device": device, "gpus": gpus, "swept": dict(swept), "failure": candidate.failure}
            script = candidate.figures and candidate.figures.prediction.script
            return {
                **own,
                "marks": self.marks(candidate.setting),
                "step_ns": candidate.figures and candidate.figures.step_ns,
                "step_range_ns": candidate.figures and candidate.figures.step_range_ns,
                "peak_bytes": script.peak_bytes if script else None,
                "total_bytes": candidate.memory_bytes,
                "fits": script.fits if script else None,
                "verdict": candidate.fit,
                **(answer_record(candidate.figures) if candidate.figures else {}),
            }

        return {"settings": list(map(row, self.candidates))}


def _leader(ranked: list[tuple[float, Setting]], figure_words: str) -> str:
    (best, setting), *others = ranked
    words = f"{setting}: {figure_words}."
    if close := [other for value, other in others if max(value / best, best / value) < _CLOSE]:
        rivals = f"{len(close)} settings are" if len(close) > 1 else f"{close[0]} is"
        words += f" But {rivals} within {_CLOSE - 1:.0%} of that, which is too close to call."
    return words


def _why_unknown(prediction: Prediction) -> str:
    script, target = prediction.script, prediction.target
    if target and not target.memory_bytes:
        sized = [name for name in target.device_names if name.endswith("GB")]
        remedy = f'name its size, as in --on "{sized[0]}"' if sized else "give `memory_gb` in a device file"
        return f"the {target.name}'s memory is not known; {remedy}"
    if not (script and script.total_bytes):
        return "a simulated fix may change the peak"
    if script.facts.coverage.awaits_optimizer:
        return "the optimizer had not stepped yet, and its state would come on top"
    return "memory was still growing when the script was stopped"


def _fullness(figures: Figures) -> float:
    script = figures.prediction.script
    return (script.total_bytes or 0) / (script.facts.memory_bytes or math.inf) if script else 0


def _as_number(text: str) -> float | None:
    try:
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return None


def _spread(figures: Figures) -> Figure:
    step, ends = figures.step_ns, figures.step_range_ns
    widest = max(abs(end / step - 1) for end in ends) if step and ends else None
    return figure(widest, lambda share: f"±{share:.0%}")


def _whole_percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _rate(rate: float) -> str:
    return estimate(rate) if rate < 1e6 else amount(rate)
