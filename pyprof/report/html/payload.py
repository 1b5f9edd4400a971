"""What the page's script reads. It comes in packs, so that a rank is unpacked only when it is looked at."""

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any

import msgspec
import polars as pl

from pyprof.analysis.explore.lanes import OTHER_NAMES, Lanes, StepSpan
from pyprof.analysis.explore.measure import Explored
from pyprof.analysis.explore.periods import CAPTURE, STEP, STEP_KINDS, includes
from pyprof.analysis.explore.sites import CUT, FIGURES, TEXTS, Figures
from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.coverage import Coverage
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Place
from pyprof.analysis.units import amount, counted
from pyprof.model.output import printable
from pyprof.model.tables import decode_list
from pyprof.prof.kernels.names import MATRIX_CATEGORIES, describe
from pyprof.report.html.rules import place_names, rules
from pyprof.report.sections.findings import related_panels
from pyprof.report.sections.groups import shown_name, shown_shape
from pyprof.report.sections.scopes import ALL, Scope, periods, rank_names
from pyprof.report.sections.section import Record
from pyprof.report.sections.wall_time import idle_causes, idle_names, split_names

# Generated code has names and call stacks of any length, and these limits keep the page small.
LONGEST_TEXT = 2_000
MOST_FRAMES = 30
_NO_PARAMETERS = "na=na,"  # what PyProf's records hold in place of nothing
_PICOSECONDS_PER_NS = 1000


def clipped(text: str) -> str:
    text = printable(text[: LONGEST_TEXT + 1])
    return text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "…"


def packs(
    summary: Summary, explored: Explored | None, scopes: list[Scope], blocks: list[object]
) -> Iterator[tuple[str, str]]:
    main: Record = {"blocks": blocks, "rules": plain(rules()), "periods": [], "ranks": []}
    main["memory_findings"] = plain(_memory_findings(summary))
    if explored:
        main |= _about(summary, explored, scopes)
        for place, each in [(ALL, explored.job), *enumerate(explored.ranks)]:
            yield f"figures{place}", _packed(_figures(each.figures))
            if each.lanes:
                yield f"lanes{place}", _packed(_lanes(each.lanes, idle_names(summary)))
    yield "main", _packed(main)


def _packed(value: object) -> str:
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def plain(value: Any) -> Any:
    def cleaned(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: cleaned(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(cleaned, value))
        return clipped(value) if isinstance(value, str) else value

    return cleaned(msgspec.to_builtins(value))


def _about(summary: Summary, explored: Explored, scopes: list[Scope]) -> Record:
    coverage = explored.job.summaries[CAPTURE][Coverage]
    about = {
        "periods": periods(explored, summary),
        "period_labels": {period: _period_label(period) for period in _in_switch_order(explored)},
        "ranks": list(rank_names(explored).values()),
        "rank_roles": _rank_roles(summary, explored),
        "scopes": {scope.key: _scope(scope) for scope in scopes},
        "on_cpu": summary.on_cpu,
        "causes": {name: cause._asdict() for name, cause in idle_causes(summary).items()},
        "split": split_names(summary, on_page=True),
        "reasons": {each.reason: [each.explanation, each.advice] for each in coverage.reasons},
        "findings": {
            each.id: place_names(each.where.place.path, each.where.place.line)
            | {"panels": related_panels(each.id)}
            for each in summary[Findings]
        },
    }
    return plain(about) | _sites(explored.sites, summary.on_cpu)


def _in_switch_order(explored: Explored) -> list[str]:
    return sorted(explored.job.summaries, key=lambda period: period == CAPTURE)


def _period_label(period: str) -> str:
    return "Whole capture" if period == CAPTURE else period.capitalize()


def _scope(scope: Scope) -> Record:
    """`holds` lists the periods, of rows and of steps, that count in this scope."""
    holds = [own for own in (None, STEP, *STEP_KINDS) if includes(scope.period, own)]
    return {"words": scope.words, "divisor": scope.summary.divisor, "holds": holds}


def _memory_findings(summary: Summary) -> Record:
    memory = summary[Memory]
    findings = memory.explained[1].findings if memory and memory.explained else []
    return {each.id: place_names(each.place.path, each.place.line) for each in findings}


def _rank_roles(summary: Summary, explored: Explored) -> list[str]:
    """For each rank that can be opened, what sets it apart. The first is first for a reason."""
    if explored.stragglers:
        role = "the straggler" if len(explored.stragglers) == 1 else "a straggler"
        return [role if rank.key in explored.stragglers else "" for rank in explored.ranks]
    return ["which waits least" if summary[Collectives].waits else "the slowest"]


def _sites(sites: pl.DataFrame, on_cpu: bool) -> Record:
    """Gives each column as its distinct values, and for each site an index into them."""
    columns, frames = {}, dict[str, int]()
    for name in TEXTS:
        values: dict[str, int] = {}
        places = [values.setdefault(value or "", len(values)) for value in sites[name]]
        columns[name] = {"places": places, "values": list(map(clipped, values))}
        if name in ("line", "kernel", "shape"):
            shown = (shown_shape(value) if name == "shape" else shown_name(value, name) for value in values)
            columns[name]["shown"] = list(map(clipped, shown))
        elif name == "params":
            columns[name]["values"] = ["" if value == _NO_PARAMETERS else clipped(value) for value in values]
        elif name == "line_is_def":
            columns[name]["values"] = [value == "true" for value in values]
        elif name == "trace":
            stacks = (map(clipped, _stack(value)) for value in values)
            columns[name]["values"] = [
                [frames.setdefault(each, len(frames)) for each in stack] for stack in stacks
            ]
    roofs: dict[Any, int] = {}
    of_roof = sites.select("peak_flops", "peak_bytes", "category", "dtype", "kernel").iter_rows()
    places = [roofs.setdefault(_roof(on_cpu, *row), len(roofs)) for row in of_roof]
    return {
        "sites": columns | {"roof": {"places": places, "values": plain(list(roofs))}},
        "frames": list(frames),
        "shown_frames": [shown_name(frame, "line") for frame in frames],
    }


def _stack(cell: str) -> list[str]:
    frames = [CUT] if cell == CUT else decode_list(cell)
    if (outer := len(frames) - MOST_FRAMES) > 0:
        return [f"({counted(outer, 'outer frame')} left out)", *frames[-MOST_FRAMES:]]
    return frames


def _roof(
    on_cpu: bool, flops: float | None, bandwidth: float | None, category: str, dtype: str, kernel: str
) -> tuple[float | None, float | None, str]:
    if not flops:
        return None, bandwidth, ""
    units = "float64 vector" if dtype in ("float64", "complex128") else "float32 vector"
    if category in MATRIX_CATEGORIES and (on_cpu or not describe(kernel).vector_units):
        units = f"{dtype} matrix"
    return flops, bandwidth, f"{units} {amount(flops, 'FLOP/s')}"


def _figures(figures: Figures) -> Record:
    sums = figures.table.select(FIGURES).to_dict(as_series=False)
    return {
        **figures.table.select("site", "period").to_dict(as_series=False),
        "sums": sums | {"ideal_ns": [ideal / _PICOSECONDS_PER_NS for ideal in sums["ideal_ns"]]},
        "calls": figures.calls.to_dict(as_series=False),
    }


def _step(step: StepSpan, origin: int) -> Record:
    name = [f"step {step.number}", step.kind, step.left_out and f"({step.left_out})"]
    return {
        "number": step.number,
        "name": " ".join(filter(None, name)),
        "start": step.start - origin,
        "end": step.end - origin,
        "period": None if step.left_out else step.kind or STEP,
    }


def _lanes(lanes: Lanes, causes: dict[str, str]) -> Record:
    """Times count from the timeline's start. A bar's start counts from the bar before, as small numbers pack better."""
    origin, length = lanes.start, pl.col("end") - pl.col("start")
    listed = [
        lane._asdict()
        | lanes.bars.filter(lane=place)
        .select(
            "of",
            "count",
            "queued",
            after=pl.col("start") - pl.col("start").shift(fill_value=origin),
            length=length,
            vacant=length - pl.col("busy"),
        )
        .to_dict(as_series=False)
        for place, lane in enumerate(lanes.lanes)
    ]
    memory = lanes.memory and {
        "name": "host memory" if lanes.memory.device is None else f"GPU {lanes.memory.device} memory",
        "times": [time - origin for time in lanes.memory.times],
        "bytes": lanes.memory.bytes,
        "first_event": lanes.memory.first_event - origin,
    }
    labels = [
        {"name": name or causes[style], "style": style, "line": place.line}
        | place_names(place.path, place.line)
        | {"place": str(Place(None, place.line, place.line_is_def))}
        for name, style, place in lanes.labels
    ]
    return {
        "span": lanes.end - origin,
        "lanes": listed,
        "labels": plain(labels),
        "has_unnamed_labels": any(label.name == OTHER_NAMES for label in lanes.labels),
        "steps": plain([_step(step, origin) for step in lanes.steps]),
        "memory": memory,
        "arrivals": {
            f"{start - origin}-{end - origin}": (clipped(last), transfer)
            for start, end, last, transfer in lanes.arrivals.iter_rows()
        },
        "detailed": sorted([start - origin, end - origin] for start, end in lanes.detailed),
    }
