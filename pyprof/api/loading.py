"""`pyprof.load`: a trace as DataFrames, summaries and findings."""

import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import polars as pl

from pyprof.analysis.prediction.predicting import check_timed, predict_on
from pyprof.analysis.prediction.terms import Prices, Stated
from pyprof.analysis.request import Faster, MemoryRequest, Request, Scenario, Selection
from pyprof.analysis.summary import Summary
from pyprof.api.memory_view import MemoryView
from pyprof.api.what_if import CriticalView, PredictionView
from pyprof.api.writing import write_report, write_timeline_file
from pyprof.model.errors import UsageError
from pyprof.model.output import printable
from pyprof.model.tables import Capture
from pyprof.parse.reading import read
from pyprof.pipeline.digest import summarise
from pyprof.pipeline.files_read import files_read
from pyprof.pipeline.inputs import Inputs
from pyprof.pipeline.summarising import summarise_files
from pyprof.prof.model_config import load_config
from pyprof.prof.pricing import PricingOptions, price
from pyprof.report.data.records import summary_record
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.text.page import NOTEBOOK_WIDTH, Page
from pyprof.report.text.summary import render

PathLike = str | os.PathLike[str]

_ROW_COLUMNS = (
    *("kind", "start", "duration", "pid", "rank", "tid", "device", "stream", "step", "phase", "kernel"),
    *("grid", "block", "call", "op", "shape", "params", "path", "line", "category", "dtype", "flops"),
    *("bytes", "basis", "tflops", "gbps", "bound", "eff"),
)


def load(
    paths: PathLike | Iterable[PathLike],
    *,
    formulas: PathLike | Iterable[PathLike] = (),
    device: PathLike | None = None,
    capture: PathLike | Iterable[PathLike] = (),
    config: PathLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> "Profile":
    """Read a trace; or several ranks' traces, or their folder or archive. The options are those of `pyprof summary`."""
    if jobs < 1:
        raise UsageError("jobs must be at least 1")
    pricing = PricingOptions(
        formulas=tuple(map(os.fspath, several(formulas))),
        device=None if device is None else os.fspath(device),
        captures=tuple(map(os.fspath, several(capture))),
        config=None if config is None else os.fspath(config),
    )
    load_config(pricing.config)  # a bad one is refused before any trace is read
    profile = opened(paths, pricing, jobs, scheduler)
    profile.summary()  # so that faults and warnings come now
    return profile


def opened(
    paths: PathLike | Iterable[PathLike], pricing: PricingOptions, jobs: int = 1, scheduler: str | None = None
) -> "Profile":
    """Like `load`, but makes no summary yet."""
    return Profile(Inputs(list(map(os.fspath, several(paths)))), pricing, jobs, scheduler)


def several(values: Any) -> tuple[Any, ...]:
    if values is None:
        return ()
    return tuple(values) if isinstance(values, Iterable) and not isinstance(values, str) else (values,)


def selection_of(
    step: Any, phase: Any, module: Any, gpu: Any, op: Any = None, own_lines: Any = True
) -> Selection:
    steps = tuple((number, number) for number in several(step))
    libraries = () if own_lines is True else several(own_lines) if own_lines else None
    return Selection(steps, several(phase), several(module), several(gpu), several(op), libraries)


def _scenario(faster: Any, fix: Any) -> Scenario:
    return Scenario(tuple(map(Faster.parse, several(faster))), several(fix))


def _targets(on: Any) -> list[str]:
    return list(map(os.fspath, several(on)))


def checked_top(top: int | None) -> int | None:
    if top is not None and top < 1:
        raise UsageError("top must be at least 1")
    return top


class SummaryView:
    """What `pyprof summary` prints. `groups` and `findings` are tables; `to_dict()` is its JSON."""

    def __init__(self, summary: Summary, top: int | None) -> None:
        self._summary, self._top = summary, top

    @property
    def groups(self) -> pl.DataFrame:
        section = GroupSection(self._summary, self._top)
        return pl.DataFrame(section.record()["groups"], section.record_keys(), infer_schema_length=None)

    @property
    def findings(self) -> pl.DataFrame:
        section = FindingSection(self._summary)
        return pl.DataFrame(section.record()["findings"], section.record_keys(), infer_schema_length=None)

    @property
    def warnings(self) -> list[str]:
        """All of them, also those that don't change the answer."""
        return [printable(note.removeprefix("warning: ")) for note in self._summary.notes]

    def to_dict(self) -> dict[str, Any]:
        return summary_record(self._summary, self._top)

    def __repr__(self) -> str:
        return render(self._summary, Page(), self._top)

    def _repr_html_(self) -> str:
        page = Page(NOTEBOOK_WIDTH, styled=True)
        render(self._summary, page, self._top, all_findings=True)
        return page.as_html()


class Profile:
    """One run. One file is read once and kept; several are read again for each new summary, one at a time."""

    def __init__(self, inputs: Inputs, pricing: PricingOptions, jobs: int, scheduler: str | None) -> None:
        self._inputs, self._pricing, self._jobs, self._scheduler = inputs, pricing, jobs, scheduler
        self._paths = {file.name: file.path for file in inputs.files}
        self._capture = self._priced(*self._paths) if len(self._paths) == 1 and scheduler is None else None
        self._summaries: dict[Request, Summary] = {}
        self._told: set[str] = set()

    def _priced(self, file: str) -> Capture:
        return price(
            read(self._paths[file], file, (*self._pricing.captures, *self._inputs.captures)), self._pricing
        )

    def summary(
        self,
        by: str = "op",
        *,
        top: int | None = None,
        per_step: bool = False,
        step: int | Iterable[int] | None = None,
        phase: str | Iterable[str] | None = None,
        module: str | Iterable[str] | None = None,
        gpu: int | Iterable[int] | None = None,
        op: str | Iterable[str] | None = None,
        own_lines: bool | str | Iterable[str] = True,
    ) -> SummaryView:
        """The options are those of `pyprof summary`; each filter takes one value or several.

        `own_lines` may name further folders that are libraries. False gives the lines inside libraries.
        """
        request = Request((by,), selection_of(step, phase, module, gpu, op, own_lines), per_step)
        return SummaryView(self._remembered(request), checked_top(top))

    def critical(
        self,
        by: str = "op",
        *,
        top: int | None = None,
        per_step: bool = False,
        step: int | Iterable[int] | None = None,
        gpu: int | Iterable[int] | None = None,
    ) -> CriticalView:
        """The options are those of `pyprof critical`."""
        summary = self._remembered(
            Request((by,), selection_of(step, None, None, gpu), per_step, critical=True)
        )
        check_timed(summary)
        return CriticalView(summary, checked_top(top))

    def predict(
        self,
        *,
        on: str | Iterable[str] = (),
        faster: str | Iterable[str] = (),
        fix: str | Iterable[str] = (),
        price: Prices = None,
        samples: float | str | None = None,
        tokens: float | str | None = None,
        by: str = "op",
        top: int | None = None,
        per_step: bool = False,
        step: int | Iterable[int] | None = None,
        gpu: int | Iterable[int] | None = None,
    ) -> PredictionView:
        """The options are those of `pyprof predict`: `on="L4"`, `faster="op=mm:2"`, `fix="input-bound"`, or lists."""
        request = Request((by,), selection_of(step, None, None, gpu), per_step)
        stated = Stated.of(price, samples, tokens)
        predictions = predict_on(self._summarise, request, _scenario(faster, fix), _targets(on), stated)
        return PredictionView(predictions, checked_top(top))

    def memory(
        self,
        by: str = "line",
        *,
        top: int | None = None,
        gpu: int | Iterable[int] | None = None,
        host: bool = False,
        own_lines: bool | str | Iterable[str] = True,
    ) -> MemoryView:
        """What is alive at the peak of memory. The options are those of `pyprof memory`."""
        selection = selection_of(None, None, None, gpu, own_lines=own_lines)
        request = Request((), selection, memory=MemoryRequest((by,), host))
        return MemoryView(self._remembered(request), by, checked_top(top))

    def report(
        self,
        path: PathLike,
        *,
        per_step: bool = False,
        on: str | Iterable[str] = (),
        faster: str | Iterable[str] = (),
        fix: str | Iterable[str] = (),
    ) -> None:
        """Write what `pyprof report` writes."""
        request, scenario = Request(per_step=per_step), _scenario(faster, fix)
        inputs = files_read(list(self._paths), self._pricing, _targets(on))
        write_report(os.fspath(path), inputs, lambda: self._told_of, request, scenario, _targets(on))

    def timeline(self, path: PathLike) -> None:
        """Write what `pyprof timeline` writes. A timeline shows one file."""
        if len(self._paths) > 1:
            raise UsageError("a timeline is of one file; load that alone")
        (file,) = self._paths
        inputs = files_read([file], self._pricing)
        write_timeline_file(os.fspath(path), inputs, lambda: self._capture or self._priced(file))

    def _summarise(self, request: Request) -> Summary:
        if self._capture:
            return summarise(self._capture, request, self._pricing.device)
        return summarise_files(self._inputs, request, self._pricing, self._jobs, self._scheduler)

    def _told_of(self, request: Request) -> Summary:
        summary = self._summarise(request)
        notes = summary.brief_notes("`summary().warnings` has them")
        for note in [*notes, *(f"left out {failure}" for failure in summary.run.failures)]:
            if note not in self._told:
                self._told.add(note)
                warnings.warn(printable(note.removeprefix("warning: ")), stacklevel=4)
        return summary

    def _remembered(self, request: Request) -> Summary:
        if request not in self._summaries:
            self._summaries[request] = self._told_of(request)
        return self._summaries[request]

    @property
    def findings(self) -> pl.DataFrame:
        return self.summary().findings

    @cached_property
    def rows(self) -> pl.DataFrame:
        """A priced row for each kernel, copy or CPU op, of all files."""
        tables = []
        for file in self.summary().to_dict()["files"]:
            work = (self._capture or self._priced(file)).work
            tables.append(work.select(*_ROW_COLUMNS, file=pl.lit(file, pl.Categorical)))
        return pl.concat(tables)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
