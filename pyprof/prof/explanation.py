"""The text of `prof --explain`: how one row's FLOPs and bytes were worked out."""

from collections.abc import Iterator
from typing import Any

from pyprof.model.output import printable
from pyprof.model.signature import Tensor, Unknown, Value
from pyprof.model.tables import COPY_KINDS
from pyprof.prof.evaluation import Priced
from pyprof.prof.ops.binding import op_name
from pyprof.prof.ops.internals import is_torchs_own
from pyprof.prof.ownership import Charge, Launch

_ITEMS_SHOWN = 6  # A longer list is cut short, so that it fits on a line.
_WHY_NOT = {
    "graph": "a graph's replay runs no ops; record an eager step too, and under nsys pass --cuda-graph-trace=node",
    "no-launch": "it was launched before recording began",
    "no-op": "no op was recorded around its launch",
    "no-arguments": "record with `pyprof run`, or with record_shapes=True",
    "few-arguments": "pyprof's markers record it",
    "no-size": "the profiler did not record the copy's size",
    "no-formula": "write one with @pyprof.formula, and pass its file to --formulas",
}


def describe_row(row: dict[str, Any], launch: Launch, charge: Charge | None) -> str:
    lines, last = [], None
    for heading, text in _facts(row, launch, charge):
        lines.append(f"{'' if heading == last else heading:<11}{printable(text)}")
        last = heading
    return "\n".join(lines)


def _facts(row: dict[str, Any], launch: Launch, charge: Charge | None) -> Iterator[tuple[str, str]]:
    yield row["kind"].capitalize(), row["short_name"] or row["kernel"] or "?"
    if launch.ops:
        yield "Called in", " > ".join(map(op_name, launch.ops))
    if row["path"] or row["line"]:
        yield "Place", " at ".join(filter(None, (row["path"], row["line"])))
    if charge and isinstance(charge.outcome, Priced):
        yield from _pricing(charge, charge.outcome)
    elif launch.ops:
        for place, value in enumerate(launch.ops[-1].args or ()):
            yield "Arguments", f"{place} = {_text(value)}"
    elif row["op"]:
        yield "Inferred", f"{row['op']}, from the kernel's name"
    if row["unpriced"]:
        cause = charge.outcome.cause if charge and not isinstance(charge.outcome, Priced) else None
        yield "Not priced", "; ".join(filter(None, (cause, _advice(row["unpriced"], row["op"]))))
        return
    if row["kind"] in COPY_KINDS:
        yield "Formula", "The recorded size; a copy within one device's memory reads it and writes it."
    if row["matched"]:
        yield (
            "Assumed",
            "the op or its arguments are borrowed from the same sequence elsewhere in the capture",
        )
    remark = charge.remark if charge else ""
    if row["helper"]:
        remark = "a helper, as another kernel does the work"
    yield "This row", "; ".join(filter(None, (_amounts(row["flops"], row["bytes"]), remark)))
    yield "Basis", row["basis"]


def _advice(reason: str, op: str | None) -> str | None:
    if reason == "no-formula" and op and is_torchs_own(op):
        return "it is one of torch's internals, so the gap is pyprof's"
    return _WHY_NOT.get(reason)


def _pricing(charge: Charge, priced: Priced) -> Iterator[tuple[str, str]]:
    call, cost = priced.call, priced.cost
    yield "Priced as", call.name
    for name, value in (*call.arguments.items(), *(("out", out) for out in call.outs), *call.signature.extra):
        yield "Arguments", f"{name} = {_text(value)}"
    for output in cost.outputs:
        yield "Result", _text(output)
    if cost.params:
        yield "Params", cost.params
    yield "Formula", cost.rule or ""
    yield "The call", _amounts(cost.flops, cost.bytes)
    if charge.inner_flops:
        yield "The call", f"ops inside it are charged {charge.inner_flops:,} of those FLOPs"
    for assumption in call.notes:
        yield "Assumed", assumption


def _amounts(flops: int, moved: int) -> str:
    return f"{flops:,} FLOPs, {moved:,} bytes"


def _text(value: Value) -> str:
    if isinstance(value, Tensor):
        expanded = " (expanded)" if 0 in (value.strides or ()) else ""
        return f"{value.dtype or 'tensor'}{list(value.shape)}{expanded}"
    if isinstance(value, tuple):
        items = [_text(item) for item in value[:_ITEMS_SHOWN]]
        if len(value) > _ITEMS_SHOWN:
            items.append(f"and {len(value) - _ITEMS_SHOWN} more")
        return f"[{', '.join(items)}]"
    return "not recorded" if isinstance(value, Unknown) else str(value)
