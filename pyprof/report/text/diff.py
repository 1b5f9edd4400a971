"""A diff as text."""

from pyprof.analysis.comparison.diff import Change, Diff
from pyprof.analysis.comparison.gate import Limits, checks, memory_limit
from pyprof.analysis.comparison.memory_diff import MemoryDiff
from pyprof.analysis.units import counted, duration, number, percent
from pyprof.report.sections.blocks import Column, Row, Table
from pyprof.report.sections.groups import TOP, name_cells, name_columns
from pyprof.report.sections.peak_memory import size
from pyprof.report.sections.section import NOTABLE_SHARE
from pyprof.report.sections.steps import spread
from pyprof.report.sections.wall_time import idle_names, split_names
from pyprof.report.text.page import Page
from pyprof.report.text.summary import title

_FIGURES = [Column(label) for label in ("old", "new", "change", "by work", "by speed", "calls", "verdict")]
_MEASURES = {
    "benchmark": "Benchmark",
    "true steps": "True step",
    "steps": "Step",
    "span": "Span",
    "work": "Work",
}
_LIMITS = {"flops": "FLOPs", "new_finding": "new findings"}
_MOST_CAUSES = 3  # the ranks of a job can each add one, and a sentence has no room for them all


def _signed(ns: float) -> str:
    return f"+{duration(ns)}" if round(ns) > 0 else duration(ns)


def outcome(diff: Diff) -> str:
    """Such as `12.0% slower, beyond noise`."""
    if diff.doubts:
        return _cannot_tell(diff.doubts)
    if diff.verdict == "same":
        return "no change"
    by = percent(abs(diff.change)) if diff.change else duration(abs(diff.delta_ns))
    text = f"{by} {'slower' if diff.delta_ns > 0 else 'faster'}"
    if diff.noise_ns is None:
        return f"{text}; with one measurement each, noise is unknown"
    noise = f"the noise of {duration(diff.noise_ns)}"
    if diff.verdict == "noise":
        return f"{text}, within {noise}"
    if diff.fastest_change and not diff.is_beyond_noise:
        fastest = f"the runs' fastest {'calls' if diff.measure == 'benchmark' else 'steps'}"
        return f"{text}, within {noise}, but {fastest} differ by {percent(abs(diff.fastest_change))}, beyond theirs"
    if abs(diff.delta_ns) <= diff.noise_ns and diff.runs_are_apart:
        return f"{text}, in every run"
    if abs(diff.delta_ns) <= diff.noise_ns and diff.recorded_steps_agree:
        return f"{text}, within {noise}, but the recorded steps confirm it"
    if abs(diff.delta_ns) <= diff.noise_ns:
        return f"{text}, too much to put down to {noise}; record more steps to be sure"
    return f"{text}, beyond {noise}"


def memory_outcome(memory: MemoryDiff) -> str:
    """Such as `peak 1.00 GB > 1.20 GB, 20.0% higher`."""
    old, new = memory.old, memory.new
    if memory.doubts or (memory.may_be_higher and memory.delta_bytes <= 0):
        peaks = f"recorded peak {size(old.peak_bytes)} > {size(new.peak_bytes)}"
        return f"{peaks}; {_cannot_tell(memory.doubts or memory.may_be_higher)}"
    if not memory.delta_bytes:
        return f"peak {size(new.peak_bytes)}, no change"
    by = percent(abs(memory.change)) if memory.change else size(memory.delta_bytes)
    direction = "higher" if memory.delta_bytes > 0 else "lower"
    by = f"at least {by}" if memory.may_be_higher else by
    return f"peak {size(old.peak_bytes)} > {size(new.peak_bytes)}, {by} {direction}"


def regression_texts(diff: Diff, limits: Limits) -> list[str]:
    texts = []
    for check in filter(lambda check: check.exceeded, checks(diff, limits)):
        what, text = check.what, check.text
        if what == "memory" and diff.memory:
            text = f"{memory_outcome(diff.memory)}; the limit is {memory_limit(diff, limits):g}%"
        elif what == "time":
            text = f"{outcome(diff)}; the limit is {limits.time:g}%"
            if diff.old.runs == diff.new.runs == 1:
                text += "; noise between runs is unknown, so give each side several"
        texts.append(text)
    return texts


def unchecked_texts(diff: Diff, limits: Limits) -> list[str]:
    """Limits with the same causes share a line."""
    by_cause: dict[str, list[str]] = {}
    for check in checks(diff, limits):
        if check.unchecked:
            by_cause.setdefault(_listed(check.unchecked), []).append(_LIMITS.get(check.what, check.what))
    return [f"can't check the limit on {', '.join(names)}: {cause}" for cause, names in by_cause.items()]


def _cannot_tell(causes: list[str]) -> str:
    return f"we can't tell what changed, because {_listed(causes)}"


def _listed(causes: list[str]) -> str:
    others = len(causes) - _MOST_CAUSES
    return "; ".join(causes[:_MOST_CAUSES]) + (f"; and {others:,} more" if others > 0 else "")


def _memory(memory: MemoryDiff) -> str:
    notable = NOTABLE_SHARE * max(memory.old.peak_bytes, memory.new.peak_bytes)
    kinds = [
        f"{kind} {'+' if by > 0 else ''}{size(by)}" for kind, by in memory.kinds.items() if abs(by) >= notable
    ]
    text = memory_outcome(memory)
    if kinds:
        text += f" ({', '.join(kinds)})"
    reserved = memory.old.peak_reserved_bytes, memory.new.peak_reserved_bytes
    return f"{text}; reserved {size(reserved[0])} > {size(reserved[1])}" if all(reserved) else text


def render_diff(diff: Diff, page: Page, top: int | None = None) -> str:
    if diff.memory and not (diff.old.summary.has_work and diff.new.summary.has_work):
        page.paragraph("Old", title(diff.old.summary))
        page.paragraph("New", title(diff.new.summary))
        page.paragraph("Memory", _memory(diff.memory))
        return str(page)
    for label, side in (("Old", diff.old), ("New", diff.new)):
        noun = "run" if side.timing.source == "runs" else "call" if diff.measure == "benchmark" else "step"
        measured = (
            f" over {counted(len(side.timing.times_ns), noun)}" if diff.per_step or noun != "step" else ""
        )
        page.paragraph(label, f"{title(side.summary)}: {spread(side.timing)}{measured}")
    headline = outcome(diff) if diff.doubts else f"{_signed(diff.delta_ns)}: {outcome(diff)}"
    page.paragraph(_MEASURES[diff.measure], headline)
    if diff.memory:
        page.paragraph("Memory", _memory(diff.memory))
    page.paragraphs("Note", diff.notes)
    if diff.doubts or not diff.changes:  # what a recording lost would show as a gain
        return str(page)

    per_step = ", per step" if diff.per_step else ""
    rows = _parts(split_names(diff.old.summary), diff.old.parts, diff.new.parts, 0)
    causes = {cause: f"  {name}" for cause, name in idle_names(diff.old.summary).items()}
    rows += _parts(causes, diff.old.idle, diff.new.idle, NOTABLE_SHARE * diff.old.timing.mean_ns)
    if rows:
        page.blank()
        page.table(Table([Column("time" + per_step), *_FIGURES[:3]], rows))

    def row(name: str, shape: str | None, changes: list[Change], verdict: str = "") -> Row:
        return Row([*name_cells(name, shape, diff.key), *_figures(changes), verdict])

    top = top or TOP
    rows = [row(change.name, change.shape, [change], change.verdict) for change in diff.changes[:top]]
    if rest := diff.changes[top:]:
        rows.append(row(f"({len(rest):,} more)", None, rest))
    columns = name_columns(diff.key + per_step, diff.key) + _FIGURES
    page.blank()
    page.table(Table(columns, rows, [row("total", None, diff.changes)]))

    lists = {"gone": diff.findings_gone, "new": diff.findings_new}
    if any(lists.values()):
        page.blank()
        page.paragraph(
            "Findings", "; ".join(f"{name}: {', '.join(ids)}" for name, ids in lists.items() if ids)
        )
    return str(page)


def _figures(changes: list[Change]) -> list[str]:
    sides = [
        [change.old for change in changes if change.old],
        [change.new for change in changes if change.new],
    ]
    old_calls, new_calls = (number(round(sum(each.calls for each in side), 6)) for side in sides)
    return [
        *(duration(sum(each.time_ns for each in side)) if side else "-" for side in sides),
        *(
            _signed(sum(getattr(change, part) for change in changes))
            for part in ("delta_ns", "work_ns", "speed_ns")
        ),
        old_calls if old_calls == new_calls else f"{old_calls} > {new_calls}",
    ]


def _parts(
    names: dict[str, str], old: dict[str, float | None], new: dict[str, float | None], least: float
) -> list[Row]:
    rows = []
    for part, name in names.items():
        was, now = old[part], new[part]
        if was is not None and now is not None and max(was, now) > least:
            rows.append(Row([name, duration(was), duration(now), _signed(now - was)]))
    return rows
