"""The parts of a page, each as it reads in every scope. One that has nothing to show says why."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from pyprof.analysis.critical.measure import Stall
from pyprof.analysis.explore.measure import MOST_RANKS, Explored
from pyprof.analysis.explore.periods import CAPTURE, STEP
from pyprof.analysis.findings.measure import Advice, Findings, plan_times
from pyprof.analysis.measures.collective_matching import sized_name
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.measures.steps import Step, Steps
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import duration, number
from pyprof.report.html.memory_chart import MemoryChart
from pyprof.report.html.scopes import ALL, Scope, rank_names
from pyprof.report.sections.blocks import (
    Block,
    Card,
    Cell,
    Chart,
    Column,
    Fact,
    Figure,
    Lines,
    Row,
    Table,
    figure,
)
from pyprof.report.sections.coverage import CoverageSection
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.headline import RateSection
from pyprof.report.sections.peak_memory import MemorySection
from pyprof.report.sections.prediction import prediction_blocks
from pyprof.report.sections.ranks import CollectiveSection, RankSection
from pyprof.report.sections.steps import StepSection
from pyprof.report.sections.wall_time import WallTimeSection

ANY = "*"
MOST_STEPS = 2_000
MOST_PREDICTED_OPS = 100
_UNTIMED = "This input has no start times, so what ran when, and what waited for what, is unknown."
_NO_MEMORY = "No allocations were recorded. Record with `pyprof run --memory`, or with profile_memory=True."
_FILTERED = "The filter hides the work in between, so what waited for what is unknown."


class Text(NamedTuple):
    """What a part holds in some scopes."""

    about: str
    facts: Sequence[Fact] = ()
    blocks: Sequence[Block] = ()
    missing: str = ""  # why, if it has neither


class Part(NamedTuple):
    id: str
    title: str
    texts: dict[str, Text]  # by `period/rank`, of which either can be ANY; the page opens on the first


def parts(
    summary: Summary, explored: Explored | None, scopes: list[Scope], predictions: list[Prediction]
) -> Iterator[Part]:
    memory = MemoryChart(summary, roomy=True)
    of_memory = Part(
        "memory", "Memory", _always(Text(memory.subtitle, (), list(memory.blocks()), _NO_MEMORY))
    )
    peak = list(MemorySection(summary).facts())
    if explored is None:
        yield Part("summary", "", _always(Text("", peak)))
        yield from [_findings(summary)] * bool(summary[Findings])
        yield from [of_memory] * bool(peak)
        return
    of_all = [scope for scope in scopes if scope.rank == ALL]
    yield Part("summary", "Summary", {scope.key: _headline(scope, peak) for scope in scopes})
    yield _findings(summary)
    yield Part("prediction", "Prediction", _always(_prediction(predictions)))
    has_lanes = any(each.lanes for each in (explored.job, *explored.ranks))
    yield _drawn("timeline", "Timeline", "" if has_lanes else _UNTIMED)
    yield Part(
        "steps", "Steps", {f"{ANY}/{each.rank}": _steps(each) for each in scopes if each.period == CAPTURE}
    )
    yield Part(
        "critical", "Critical path", {f"{each.period}/{ANY}": _critical(each, explored) for each in of_all}
    )
    yield _drawn("ops", "Ops")
    yield _drawn("roofline", "Roofline")
    yield _drawn("categories", "Categories")
    yield _drawn("modules", "Modules")
    yield Part("ranks", "Ranks", {f"{each.period}/{ANY}": _ranks(each, explored) for each in of_all})
    yield Part("collectives", "Collectives", {scope.key: _collectives(scope) for scope in scopes})
    yield of_memory
    yield Part("coverage", "Coverage", {scope.key: _coverage(scope) for scope in scopes})


def _always(text: Text) -> dict[str, Text]:
    return {f"{ANY}/{ANY}": text}


def _drawn(name: str, title: str, missing: str = "") -> Part:
    """The page's script makes these from the sites, as they follow the search too."""
    return Part(name, title, _always(Text("", (), [] if missing else [Chart(name, {})], missing)))


def _linked(blocks: Iterable[Block], link: Callable[[Row], dict[str, Any] | None]) -> list[Block]:
    listed = list(blocks)
    for row in (row for block in listed if isinstance(block, Table) for row in block.rows):
        row.link = row.link or link(row)
    return listed


def _headline(scope: Scope, peak: list[Fact]) -> Text:
    summary = scope.summary
    facts = list(StepSection(summary, roomy=True).facts())
    if scope.period == CAPTURE:
        facts = [fact for fact in facts if fact.label == "Benchmark"]
        if wall := summary[WallTime]:
            time = duration(wall.split.total_ns / summary.run.scope_devices)
            extent = "of those steps" if summary.request.selection.steps else "of the whole capture"
            facts.append(Fact("", "", [Card("Wall time", time, extent)]))
    elif scope.period != STEP:  # the unrecorded steps were of every kind
        facts = [fact for fact in facts if fact.label != "True step"]
    sections = [each(summary, roomy=True) for each in (WallTimeSection, RateSection, CoverageSection)]
    facts += [fact for section in sections for fact in section.facts()]
    return Text(scope.words, [*facts, *peak], list(sections[0].blocks()))


def _findings(summary: Summary) -> Part:
    section = FindingSection(summary, roomy=True)
    blocks = [block for block in section.blocks() if not (isinstance(block, Lines) and block.label == "Plan")]
    about = "; ".join(filter(None, [section.subtitle, "the same in every scope"]))
    return Part("findings", "Findings", _always(Text(about, (), [*blocks, *_plan(summary)])))


def _plan(summary: Summary) -> Iterator[Chart]:
    fixes = [fix for fix, _ in summary[Advice].plan]
    if not fixes:
        return
    chosen = [
        frozenset(fix for place, fix in enumerate(fixes) if bits >> place & 1)
        for bits in range(2 ** len(fixes))
    ]
    times, what = plan_times(summary), "a step" if summary.scope_steps else "the capture"
    is_ranged = any(len(set(each.replayed_ns or ())) > 1 for each in summary[Findings])
    data = {
        "fixes": fixes,
        "times": [times[each] for each in chosen],
        "what": f"As recorded, {what}" if is_ranged else what.capitalize(),
    }
    note = "Predicted by replaying the run with the fixes that are on, so these savings don't overlap."
    if len(fixes) < len(summary[Findings]):
        note += " The other findings add less once these are fixed, or can't be replayed."
    if is_ranged:
        note += " The recording's overhead was not timed, and may be part of what is saved: see each finding's range."
    elif summary[Steps].unrecorded:
        note += " The times are without the recording's overhead."
    yield Chart("plan", data, note, "Plan")


def _prediction(predictions: list[Prediction]) -> Text:
    if not predictions:
        why = 'None was asked for. For another GPU, or faster work, pass `--on "H100 SXM"` or `--faster op=mm:2`.'
        return Text("", missing=why)
    blocks = list(prediction_blocks(predictions, MOST_PREDICTED_OPS))
    lines = [block for block in blocks if isinstance(block, Lines)]
    facts = [
        Fact(block.label * (place == 0), line) for block in lines for place, line in enumerate(block.lines)
    ]
    times, *ops = (block for block in blocks if isinstance(block, Table))
    shown = [times, *_linked(ops, lambda row: {"name": row.cells[0]})]
    if len(predictions) == 1:
        limits = CriticalSection(predictions[0].predicted, roomy=True)
        shares = (fact.text.partition(": ")[2] for fact in limits.facts() if fact.label == "Path")
        facts += [Fact("Limits it then", text) for text in shares]
    return Text("the same in every scope", facts, shown)


def _steps(scope: Scope) -> Text:
    steps = scope.summary[Steps].each
    facts = [fact._replace(cards=()) for fact in StepSection(scope.summary, roomy=True).facts()]
    shown = sorted(sorted(steps, key=lambda step: -step.time_ns)[:MOST_STEPS], key=lambda step: step.number)
    longest, told = max((step.time_ns for step in steps), default=0), any(step.kind for step in steps)

    omits = any(step.left_out for step in steps)

    def row(step: Step) -> Row:
        parts = astuple(step.split) if step.split.total_ns else (0, 0, 0, 1)
        bar = [round(part / sum(parts) * step.time_ns / (longest or 1), 4) for part in parts]
        cells = [Figure(step.number, f"step {step.number}"), figure(step.time_ns, duration), Figure(bar, "")]
        cells.append(figure(step.work_ns, duration))
        served: list[Cell] = [step.kind or "-", figure(step.tokens, number)] * told
        return Row([*cells, *served, *[step.left_out or ""] * omits], {"step": step.number})

    columns = [Column("step", kind="name"), Column("time"), Column("split", kind="split")]
    columns += [
        Column("work", "Summed over streams"),
        *[Column("kind", kind="text"), Column("tokens")] * told,
    ]
    columns += [Column("left out as", "Of every mean", "text")] * omits
    note = f"Cut to the slowest {MOST_STEPS:,} of {len(steps):,} steps." * (len(shown) < len(steps))
    why = "No steps were found. Record with `pyprof run --steps N`, or call the profiler's step()."
    ranks = scope.summary.run.ranks
    about = f"each is a mean of {ranks:,} ranks" if ranks > 1 else scope.words.partition(", ")[2]
    return Text(
        about * bool(steps), facts, [Table(columns, list(map(row, shown)), note=note)] * bool(steps), why
    )


class _CriticalPath(CriticalSection):
    def __init__(self, summary: Summary, explored: Explored) -> None:
        super().__init__(summary, roomy=True)
        self._timelines = {
            name: rank.lanes for rank, name in zip(explored.ranks, rank_names(explored), strict=True)
        } or {"": explored.job.lanes}

    def stalls(self, stalls: list[Stall]) -> Block:
        several = self.summary.run.ranks > 1

        def row(stall: Stall) -> Row:
            step = figure(stall.step, number)
            cells: list[Cell] = [
                stall.name,
                str(stall.place),
                figure(stall.time_ns, duration),
                stall.next_op or "",
                step,
            ]
            lanes = self._timelines.get(stall.rank * several)
            start = stall.start_ns - lanes.start if lanes else 0
            link = {"rank": stall.rank * several, "time": [start, start + stall.time_ns]}
            return Row([*cells, *[stall.rank] * several], link if lanes else {"name": stall.name})

        columns = [Column("longest stalls", kind="name"), Column("at", kind="place"), Column("this one took")]
        columns += [Column("before", kind="name"), Column("step"), *[Column("rank", kind="text")] * several]
        return Table(columns, list(map(row, stalls)), sorted=2)


def _critical(scope: Scope, explored: Explored) -> Text:
    section = _CriticalPath(scope.summary, explored)
    about = scope.words.partition(", ")[0] + ", through all ranks" * (scope.summary.run.ranks > 1)
    blocks = _linked(section.blocks(), lambda row: {"name": row.cells[0]})
    why = _UNTIMED if scope.summary.request.critical else _FILTERED
    facts = list(section.facts())
    if blocks and scope.summary.run.ranks > 1:
        facts.append(
            Fact("Length", "Ranks begin and end apart, so the path need not be as long as their mean.")
        )
    return Text(about * bool(blocks), facts, blocks, why)


def _ranks(scope: Scope, explored: Explored) -> Text:
    summary = scope.summary
    names = dict(zip((rank.key for rank in explored.ranks), rank_names(explored), strict=True))

    def link(row: Row) -> dict[str, Any] | None:
        name = names.get(summary[Ranks][int(row.cells[0][0])].key)
        return {"rank": name} if name else None

    blocks = _linked(RankSection(summary, roomy=True).blocks(), link)
    if summary.run.ranks > MOST_RANKS:
        cut = f"Only {MOST_RANKS} of the {summary.run.ranks:,} ranks can be opened: the first, and those that spend "
        blocks.append(Lines("", [cut + "least and most time in collectives. For another, report its file."]))
    why = "Only one rank is here. To compare ranks, pass all their traces, or their folder."
    return Text(scope.words.partition(", ")[0] * bool(blocks), (), blocks, why)


def _collectives(scope: Scope) -> Text:
    section = CollectiveSection(scope.summary, roomy=True)
    links = (
        {"collective": [each.name, sized_name(each.name, each.bytes), each.time_ns]}
        for each in scope.summary[Collectives].kinds  # in the rows' order
    )
    blocks = _linked(section.blocks(), lambda _: next(links))
    return Text(scope.words * bool(blocks), (), blocks, "No collective ran in this scope.")


def _coverage(scope: Scope) -> Text:
    section = CoverageSection(scope.summary, roomy=True)
    return Text(f"{scope.words}; {section.subtitle}", (), list(section.blocks()), "No work took any time.")
