"""The summary and the diff as data. `docs/columns.md` specifies the keys, none of which may be removed."""

import csv
import io
from dataclasses import asdict

from pyprof.analysis.comparison.diff import Change, Diff, Side
from pyprof.analysis.comparison.gate import Check, Limits, checks, counts
from pyprof.analysis.comparison.memory_diff import MemoryDiff
from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.summary import Summary
from pyprof.model.output import spreadsheet_safe
from pyprof.report.sections import summary_sections
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.section import Record
from pyprof.report.sections.steps import timing_record

VERSION = 1


def summary_record(summary: Summary, top: int | None = None) -> Record:
    record: Record = {"version": VERSION}
    for section in summary_sections():
        record |= section(summary, top).record()
    return record


def groups_csv(
    summary: Summary, top: int | None = None, of: type[GroupSection | CriticalSection] = GroupSection
) -> str:
    section, text = of(summary, top), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(section.record_keys())
    for group in section.record()["groups"]:
        writer.writerow(spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in group.values())
    return text.getvalue()


def _side(side: Side) -> Record:
    return {
        "files": side.summary.run.files,
        "devices": side.summary[Devices].counts,
        "step_time": timing_record(side.timing),
        "time_ns": side.summary[Groups].total.time_ns / side.summary.divisor,
        "count": side.summary[Groups].total.count / side.summary.divisor,
        "runs": side.runs,
        **counts(side),
        **side.parts,
        "idle": side.idle,
    }


def _change(change: Change) -> Record:
    return {"name": change.label, "delta_ns": change.delta_ns} | {
        name: value for name, value in asdict(change).items() if name not in ("name", "shape")
    }


def _regression(check: Check | None) -> bool | None:
    """False only for a limit that was checked and held. None for one that could not be checked."""
    return None if check is None or (check.unchecked and not check.exceeded) else check.exceeded


def _memory(memory: MemoryDiff, check: Check | None) -> Record:
    return {
        "old": memory.old._asdict(),
        "new": memory.new._asdict(),
        **{name: getattr(memory, name) for name in ("delta_bytes", "change", "kinds")},
        "doubts": memory.doubts + memory.may_be_higher,
        "regression": _regression(check),
    }


def diff_record(diff: Diff, limits: Limits, top: int | None = None) -> Record:
    checked = {check.what: check for check in checks(diff, limits)}
    return {
        "version": VERSION,
        "by": diff.key,
        "per_step": diff.per_step,
        "measure": diff.measure,
        "old": _side(diff.old),
        "new": _side(diff.new),
        **{name: getattr(diff, name) for name in ("delta_ns", "change", "noise_ns", "verdict", "doubts")},
        "regression": _regression(checked.get("time")),
        "regressions": [what for what, check in checked.items() if check.exceeded],
        "unchecked": {what: check.unchecked for what, check in checked.items() if check.unchecked},
        "groups": [_change(change) for change in diff.changes[:top]],
        "findings": {"gone": diff.findings_gone, "new": diff.findings_new},
        "notes": diff.notes,
        "memory": diff.memory and _memory(diff.memory, checked.get("memory")),
    }
