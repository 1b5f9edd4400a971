"""`pyprof memory` as data. `docs/columns.md` specifies the keys, none of which may be removed."""

import csv
import io
from dataclasses import asdict, fields

from pyprof.analysis.measures.peaks import Memory, Peak
from pyprof.analysis.memory.explanation import Explanation
from pyprof.analysis.memory.failures import Failure
from pyprof.analysis.memory.findings.finding import Finding
from pyprof.analysis.memory.groups import Group
from pyprof.analysis.summary import Summary
from pyprof.model.errors import PyprofError
from pyprof.model.output import spreadsheet_safe
from pyprof.report.sections.peak_memory import flat_record
from pyprof.report.sections.section import Record

VERSION = 1
GROUP_KEYS = [field.name for field in fields(Group)]
FINDING_KEYS = list(flat_record(Finding(0, "", "", "", "")))


def explained(summary: Summary) -> tuple[Memory, Peak, Explanation]:
    memory, request = summary[Memory], summary.request
    if memory and memory.explained:
        return memory, *memory.explained
    where = " on the host" if request.memory and request.memory.host else ""
    where = where or (f" on {request.selection}" if request.selection.devices else "")
    raise PyprofError(
        f"{summary.run.files[0]}: holds no allocations{where}; record with `pyprof run --memory`, or with "
        "torch.profiler's profile_memory=True"
    )


def _failure(peak: Peak, failure: Failure) -> Record:
    groups = {name: list(map(asdict, getattr(failure, name))) for name in ("kinds", "lines")}
    device = {"name": peak.name, "file": peak.file, "device": peak.device}
    return device | failure._asdict() | {"at": flat_record(failure.at)} | groups


def memory_record(summary: Summary, key: str, top: int | None = None) -> Record:
    memory, peak, explanation = explained(summary)
    return {
        "version": VERSION,
        "files": summary.run.files,
        "failed": summary.run.failures,
        **peak._asdict(),
        "reserved_bytes": explanation.reserved_bytes,
        "before_bytes": sum(group.before_bytes for group in explanation.groups["kind"]),
        "at": flat_record(explanation.at),
        "kinds": "exact" if explanation.kinds_are_exact else "inferred",
        "by": key,
        "groups": [asdict(group) for group in _with_the_rest(explanation.groups[key], top)],
        "findings": list(map(flat_record, explanation.findings)),
        "out_of_memory": [_failure(*failure) for failure in memory.failures],
        "devices": [each._asdict() for each in memory.peaks],
        "notes": explanation.cautions,
    }


def _with_the_rest(groups: list[Group], top: int | None) -> list[Group]:
    """Adds a group for all that `top` leaves out, so that the groups always sum to the peak."""
    if top is None or len(groups) <= top:
        return groups
    sums = (sum(getattr(group, name) for group in groups[top:]) for name in GROUP_KEYS[1:])
    return [*groups[:top], Group(f"({len(groups) - top:,} more)", *sums)]


def memory_csv(summary: Summary, key: str, top: int | None = None) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, GROUP_KEYS, lineterminator="\n")
    writer.writeheader()
    for group in memory_record(summary, key, top)["groups"]:
        writer.writerow(group | {"name": spreadsheet_safe(group["name"])})
    return text.getvalue()
