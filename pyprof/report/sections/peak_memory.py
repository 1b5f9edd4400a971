"""The peak of memory, where the trace has allocations. `pyprof memory` and the report explain it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from pyprof.analysis.measures.peaks import Memory, Peak
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Place
from pyprof.analysis.units import amount, counted, duration, number, percent, share_of
from pyprof.report.sections.blocks import Card, Column, Entries, Entry, Fact, Row, Table, figure
from pyprof.report.sections.section import Record, Section

if TYPE_CHECKING:
    from pyprof.analysis.memory.explanation import Explanation
    from pyprof.analysis.memory.failures import Failure
    from pyprof.analysis.memory.findings.finding import Finding
    from pyprof.analysis.memory.groups import Group
    from pyprof.analysis.memory.usage import Moment

MOST_FAILURES = 3  # the ranks of a job tend to fail alike
_LISTED_SHARE = 0.001  # a smaller group is left out of a sentence
_INFERRED = "Kinds are inferred from phases and lifetimes; `pyprof run --memory` records them exactly."
ONLY_THE_HOST = "We can't tell the GPU's peak, because only the host's allocations were recorded."
_CAUSES = {
    "too-large": "That one request is more than all else together, so look at its shape.",
    "fragmentation": "There was room, but not in one piece: the pool is fragmented.",
    "other-streams": "There was room, but in the pools of other streams, which this stream can't use.",
    "private-pools": "There was room, but in private pools, such as those that CUDA graphs keep for their replays.",
    "pending": "There was room, but in freed blocks that another stream had not yet finished with.",
    "limit": (
        "The device had room for it, so a limit on the process refused it: raise or remove "
        "torch.cuda.set_per_process_memory_fraction, or the container's share of the GPU."
    ),
    "other-users": "The device is far larger than that, so other processes, or a set limit, took the rest.",
    "full": "The memory was full.",
}


def size(count: float | None) -> str:
    return amount(count, "B")


def device_name(peak: Peak, memory: Memory) -> str:
    name = "the host" if peak.device is None else f"GPU {peak.device}"
    has_several_ranks = len({(each.name, each.file) for each in memory.peaks}) > 1
    return f"{name} of {peak.name}" if has_several_ranks else name


def cautions(explanation: "Explanation") -> list[str]:
    return explanation.cautions if explanation.kinds_are_exact else [_INFERRED, *explanation.cautions]


def lacks_the_gpu(summary: Summary) -> bool:
    """Whether the work ran on a GPU, and the only peak is the host's, which would be taken for the GPU's."""
    memory = summary[Memory]
    return bool(memory and memory.peaks[0].device is None and summary.has_work and not summary.on_cpu)


class MemorySection(Section):
    needs_work = False

    def facts(self) -> Iterator[Fact]:
        if not (memory := self.summary[Memory]):
            return
        if lacks_the_gpu(self.summary):
            yield Fact("Memory", ONLY_THE_HOST)
            return
        peak = memory.peaks[0]
        reserved = f", {size(peak.peak_reserved_bytes)} reserved" if peak.peak_reserved_bytes else ""
        rest = f"allocated{reserved}, on {device_name(peak, memory)}"
        for failed, failure in memory.failures[:1]:
            rest += f"; a request for {size(failure.requested_bytes)} failed"
            if failed != peak:
                rest += f" on {device_name(failed, memory)}"
        sign, words = (">", "at least ") if peak.at_least else ("", "")
        card = Card("Peak memory", sign + size(peak.peak_bytes), rest)
        yield Fact("Memory", f"peak {words}{size(peak.peak_bytes)} {rest}", [card])

    def record(self) -> Record:
        memory = self.summary[Memory]
        return {"memory": memory and memory.peaks[0]._asdict()}


def when(moment: "Moment") -> str:
    """Such as `1.20 s in, step 3, backward, mm in MmBackward0, at net.py:7`."""
    op = moment.op and moment.op.removeprefix("aten::")
    parts = (
        moment.time_ns and f"{duration(moment.time_ns)} in",
        moment.step is not None and f"step {moment.step}",
        moment.phase != "other" and moment.phase,
        " in ".join(dict.fromkeys(filter(None, (op, moment.node)))).replace(" in after ", " after "),
        str(moment.place) and f"at {moment.place}",
    )
    return ", ".join(str(part) for part in parts if part)


def shown_name(group: "Group", key: str) -> str:
    if key == "kind" and group.name == "unknown" and group.before_bytes == group.bytes:
        return "unknown (before the recording)"
    return str(Place(line=group.name)) if key == "line" else group.name


def listed(groups: "list[Group]", key: str) -> str:
    whole = sum(group.bytes for group in groups)
    notable = (group for group in groups if group.bytes >= _LISTED_SHARE * whole)
    return ", ".join(f"{shown_name(group, key)} {size(group.bytes)}" for group in notable)


def failure_text(failure: "Failure", where: str) -> str:
    at = when(failure.at)
    state = [f"{size(failure.allocated_bytes)} was allocated"]
    figures = {
        "reserved": failure.reserved_bytes,
        "free": failure.free_bytes,
        "in all": failure.capacity_bytes,
    }
    state += [f"{size(count)} {name}" for name, count in figures.items() if count is not None]
    repeated = f", the last of {failure.requests:,}" if failure.requests > 1 else ""
    sentences = (
        f"A request for {size(failure.requested_bytes)} failed on {where}{at and f' ({at})'}{repeated}.",
        f"{', '.join(state)}.",
        _CAUSES[failure.cause],
        failure.kinds and f"Alive then: {listed(failure.kinds, 'kind')}.",
        failure.lines and f"Most came from {listed(failure.lines, 'line')}.",
    )
    return " ".join(str(sentence) for sentence in sentences if sentence)


def groups_table(explanation: "Explanation", key: str, top: int) -> Table:
    groups = explanation.groups[key]
    whole = sum(group.bytes for group in groups)

    def row(name: str, some: "list[Group]") -> Row:
        count = sum(group.bytes for group in some)
        blocks = sum(group.count for group in some) or None
        return Row(
            [name, figure(count, size), figure(share_of(count, whole), percent), figure(blocks, number)]
        )

    rest = [row(f"({len(groups) - top:,} more)", groups[top:])] if groups[top:] else []
    label = "kind (inferred)" if key == "kind" and not explanation.kinds_are_exact else key
    return Table(
        [
            Column(label, kind="name"),
            Column("alive at the peak"),
            Column("share", kind="share"),
            Column("blocks"),
        ],
        [row(shown_name(group, key), [group]) for group in groups[:top]],
        [*rest, row("total", groups)],
        sorted=1,
        label=label.capitalize(),
    )


def finding_entries(findings: "list[Finding]", peak: Peak) -> Entries:
    def entry(finding: "Finding") -> Entry:
        whole = peak.peak_reserved_bytes if finding.of == "reserved" else peak.peak_bytes
        share = percent(share_of(finding.saving_bytes, whole or 0))
        which = "reserved peak" if finding.of == "reserved" else "peak"
        gain = f"takes {size(finding.saving_bytes)} off the {which} ({share})"
        notes = {"Where": str(finding.place), "Fix": finding.remedy, "Basis": finding.basis}
        return Entry(
            finding.id, finding.title, gain, finding.evidence, [each for each in notes.items() if each[1]]
        )

    overlap = " (they overlap, so don't add them)" if len(findings) > 1 else ""
    return Entries(f"{counted(len(findings), 'finding')}{overlap}", list(map(entry, findings)))


def flat_record(value: "Moment | Finding") -> Record:
    """The value as a record, with the keys of its place among its own."""
    record = value._asdict() if isinstance(value, tuple) else vars(value).copy()
    place = record.pop("place")
    return record | asdict(place)
