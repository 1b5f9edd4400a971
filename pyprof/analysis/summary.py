"""What a measure is, and the summary in which the merged measures are finished.

Times are totals over the capture and over all ranks. Divide by `Summary.divisor` to show them.
"""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Generic, TypeVar

from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.analysis.rows import IS_PRICED, TIME
from pyprof.analysis.totals import add_into
from pyprof.analysis.units import counted, percent, share_of
from pyprof.prof.ops.call import ASSUMPTION_PREFIX

Result = TypeVar("Result")

MINOR_SHARE = 0.05  # of the work's time; doubts about the cost of less than this don't change the answer
_ABOUT_AN_OP = re.compile(rf"(?:{ASSUMPTION_PREFIX})?(?P<op>\S+)(?P<unpriced> is not priced)?: ")


@dataclass
class Measure(ABC, Generic[Result]):
    """An instance holds the sums of some processes. They travel between workers, so they stay small."""

    @staticmethod
    @abstractmethod
    def reduce(file: File) -> Iterator["Measure[Result]"]:
        """The parts that one file adds."""

    def merge(self, later: Any) -> None:
        """Dicts add key by key, a field whose default is None keeps its first value, and the others add."""
        for each in fields(self):
            ours, theirs = getattr(self, each.name), getattr(later, each.name)
            if isinstance(ours, dict):
                add_into(ours, theirs)
            elif each.default is not None:
                setattr(self, each.name, ours + theirs)
            elif ours is None:
                setattr(self, each.name, theirs)

    @abstractmethod
    def finish(self, summary: "Summary") -> Result:
        """What `summary[type(self)]` gives. It may ask the summary for other measures."""

    def notes(self, summary: "Summary") -> Iterator[str]:
        """What the user should be told on stderr."""
        return iter(())


@dataclass(frozen=True)
class _Note:
    """One message about several files."""

    first_file: str
    is_warning: bool = True
    times: int = 1
    files: int = 1
    op: str | None = None  # if it is about the cost of one op, and of nothing else
    op_ns: int = 0  # the time of the rows that it may concern

    def __add__(self, other: "_Note") -> "_Note":
        sums = {name: getattr(self, name) + getattr(other, name) for name in ("times", "files", "op_ns")}
        return replace(self, op=self.op and other.op, **sums)

    def worded(self, message: str) -> str:
        others = f" and {counted(self.files - 1, 'other file')}" if self.files > 1 else ""
        times = f" ({self.times:,} times)" if self.times > self.files else ""
        return f"{'warning: ' if self.is_warning else ''}{self.first_file}{others}: {message}{times}"


def _warnings_of(file: File) -> dict[str, _Note]:
    notes = {text: _Note(file.capture.file, times=times) for text, times in file.capture.warnings.items()}
    about_ops = {text: match for text in notes if (match := _ABOUT_AN_OP.match(text))}
    if not about_ops:
        return notes
    ops = set(file.capture.work["op"].unique())
    shown: Counter[tuple[str, bool]] = Counter()
    for process in file.shown:
        sums = process.shown.group_by("op", IS_PRICED.alias("priced")).agg(TIME)
        shown.update({(op, priced): ns for op, priced, ns in sums.iter_rows()})
    for text, match in about_ops.items():
        if (op := match["op"]) in ops:
            notes[text] = replace(notes[text], op=op, op_ns=shown[op, not match["unpriced"]])
    return notes


@dataclass
class Run(Measure["Run"]):
    """What was read, and the counts that every other figure is divided by."""

    files: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # files that were left out, each with its cause
    formats: Counter[str] = field(default_factory=Counter)
    messages: dict[str, _Note] = field(default_factory=dict)
    kinds: Counter[str] = field(default_factory=Counter)  # rows of each kind
    work_ns: int = 0
    untimed_files: int = 0
    borrowing_files: int = 0  # whose steps take their modules and lines from one marked step
    rolled_up_files: int = 0  # in which lines were moved out of libraries
    ranks: int = 0
    ranks_without_steps: int = 0
    counted_steps: int = 0
    scope_steps: int = 0  # summed over devices
    scope_devices: int = 0
    scope_ns: int = 0  # its wall time; its summed work where that is unknown

    @staticmethod
    def reduce(file: File) -> Iterator["Run"]:
        name, facts = file.capture.file, file.capture.facts
        messages = _warnings_of(file)
        if facts.empty and not file.request.only_memory and file.capture.format != "snapshot":
            messages[facts.empty] = _Note(name, is_warning=False)
        if facts.copies_left_out and not file.request.only_memory:
            messages["was written without --copies, so time spent copying shows as idle"] = _Note(name)
        untimed = any(process.shown["start"].has_nulls() for process in file.shown)
        yield Run([name], formats=Counter([file.capture.format]), messages=messages, untimed_files=untimed)
        yield Run(borrowing_files=facts.timed_without_markers, rolled_up_files=file.has_moved_lines)
        if file.request.only_memory:
            return
        for process in file.shown:
            yield Run(kinds=Counter(dict(process.shown["kind"].value_counts().iter_rows())))
            yield Run(work_ns=int(process.shown["duration"].sum()))
        for rank in file.ranks:
            yield Run(
                ranks=1,
                ranks_without_steps=not rank.by_step,
                counted_steps=rank.counted.height,
                scope_steps=rank.scope_steps,
                scope_devices=rank.devices,
                scope_ns=rank.gaps.split.total_ns if rank.gaps else rank.scope_work_ns,
            )

    def finish(self, summary: "Summary") -> "Run":
        return self

    def minor_warnings(self) -> tuple[list[str], float]:
        """The warnings about ops that take too little time to matter, even together, and their share of it."""
        about_ops = sorted((note.op_ns, text) for text, note in self.messages.items() if note.op)
        minor: list[str] = []
        rows: dict[tuple[str | None, bool], int] = {}  # several warnings can be about the same rows
        for ns, text in about_ops:
            more = rows | {(self.messages[text].op, " is not priced: " in text): ns}
            if sum(more.values()) >= MINOR_SHARE * self.work_ns:
                break
            minor, rows = [*minor, text], more
        return minor, share_of(sum(rows.values()), self.work_ns)

    def notes(self, summary: "Summary") -> Iterator[str]:
        for message, note in self.messages.items():
            yield note.worded(message)
        request = summary.request
        if str(request.selection) and not self.kinds and not request.only_memory:
            yield f"nothing matches {request.selection}"
        elif request.per_step and self.kinds and not self.scope_steps and not request.noise:
            yield "no whole step was found, so the figures are totals"  # a diff has a note of its own


class Summary:
    """The finished measures of a run. For example, `summary[Rates]` gives the result of `Rates`."""

    def __init__(self, request: Request, measures: Mapping[type, Measure[Any]]) -> None:
        self.request, self._measures = request, measures
        self._finished: dict[type, Any] = {}
        self.run = run = self[Run]
        self.formats = sorted(run.formats)
        self.has_work = bool(run.kinds)
        self.on_cpu = set(run.kinds) == {"cpu"}  # then "idle" is the time between ops
        self.per_step = request.per_step and run.counted_steps > 0
        self.divisor = run.counted_steps if self.per_step else 1  # gives one step of one rank, if asked for
        self.scope_steps = 0 if run.ranks_without_steps else run.scope_steps  # 0 for the whole capture
        if request.whole:
            self.divisor, self.scope_steps = run.ranks or 1, 0
        self.notes = [note for measure in measures.values() for note in measure.notes(self)]

    def brief_notes(self, how_to_see_all: str) -> list[str]:
        """The notes, with one line in place of the warnings that don't change the answer."""
        minor, share = self.run.minor_warnings()
        if not minor:
            return self.notes
        folded = {self.run.messages[text].worded(text) for text in minor}
        line = f"{counted(len(minor), 'minor warning')} on the cost of {percent(share)} of the work; {how_to_see_all}"
        return [*(note for note in self.notes if note not in folded), line]

    def __getitem__(self, measure: type[Measure[Result]]) -> Result:
        if measure not in self._finished:
            self._finished[measure] = self._measures[measure].finish(self)
        return self._finished[measure]
