"""oneDNN's verbose log: a row for each primitive that ran, and the ones that never finished."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.facts import Facts
from pyprof.model.signature import encode_ops
from pyprof.model.tables import WORK, Capture, conform
from pyprof.parse.readers.onednn.primitives import Primitive, signature_of

# The format's version, a timestamp and the component came with later releases, and are each optional.
_RECORD = re.compile(
    r"(?:onednn|dnnl|mkldnn)_verbose,(?:v\d+,)?(?:(\d{1,13}(?:\.\d+)?),)?"
    r"(?:(primitive|graph|ukernel|common),)?([a-z_:]+),"
)
_MILLISECONDS = re.compile(r"(\d{1,9}(?:\.\d*)?(?:[eE]-\d+|[eE]\+?0?\d\b)?)(?![\dx]|[eE]\+?\d)")
_CREATIONS = re.compile(r"create(:(\w*cache\w*))?")
_ENGINE = re.compile(r"(cpu|gpu)(:\d{1,4})?")
# For logs cut loose from their `template` line, and releases that wrote none.
_FIELDS = Primitive._fields
_FIELDS_BEFORE_ATTRIBUTES = tuple(name for name in _FIELDS if name != "attributes")
_MOST_NAMED = 5  # primitives that are named in warnings; the rest are counted
_NOTHING_RAN = "no oneDNN primitive ran to its end in this log; record with ONEDNN_VERBOSE=2"


@dataclass
class _Log:
    template: tuple[str, ...] = _FIELDS
    by_text: dict[str, Primitive | None] = field(default_factory=dict)
    executed: dict[Primitive, int] = field(default_factory=dict)  # each one's number
    numbers: list[int] = field(default_factory=list)
    starts: list[int | None] = field(default_factory=list)
    durations: list[int] = field(default_factory=list)
    # Created and not yet executed, with the number of rows before it.
    pending: dict[Primitive, int] = field(default_factory=dict)
    rows_to_last_real_work: int = 0
    warnings: Warnings = field(default_factory=Warnings)


def read(lines: Iterable[str], file: str) -> Capture:
    log = _Log()
    for line in lines:
        if "_verbose," not in line:
            continue
        # Threads and the program's own output can share a line.
        records = list(_RECORD.finditer(line))
        for record, following in zip(records, [*records[1:], None], strict=False):
            timestamp, component, operation = record.groups()
            body = line[record.end() : following.start() if following else None].rstrip(' \t\r\n,;"')
            _take(log, timestamp, component or "primitive", operation, body)

    facts = Facts(empty=None if log.numbers else _NOTHING_RAN, unfinished=tuple(_unfinished(log)))
    return Capture(file, "onednn", _work(log), facts=facts, warnings=log.warnings)


def _take(log: _Log, timestamp: str | None, component: str, operation: str, body: str) -> None:
    if component != "primitive":
        if operation == "exec":
            log.warnings.add(f"left out a run of oneDNN's {component} API; only primitives are listed")
    elif operation == "info":
        label, _, names = body.partition(":")
        if label in ("template", "prim_template") and names.endswith(",exec_time"):
            log.template = tuple(names.removesuffix(",exec_time").partition("operation,")[2].split(","))
            log.by_text.clear()
    elif operation == "exec" or _CREATIONS.fullmatch(operation):
        text, _, time = body.rpartition(",")
        if text not in log.by_text:
            log.by_text[text] = _primitive(text, log.template)
        primitive, milliseconds = log.by_text[text], _MILLISECONDS.match(time)
        if primitive is None or milliseconds is None:
            log.warnings.add("skipped a oneDNN line that is cut off or garbled")
            if operation == "exec":  # it did finish: oneDNN prints this line afterwards
                latest = islice(reversed(log.pending), _MOST_NAMED)
                if finished := next((p for p in latest if ",".join(p).startswith(text)), None):
                    del log.pending[finished]
        elif operation == "exec":
            _add_row(log, primitive, timestamp, milliseconds[1])
        else:
            log.pending[_with_any_sizes(primitive) if "*" in text else primitive] = len(log.numbers)


def _primitive(text: str, template: tuple[str, ...]) -> Primitive | None:
    values = text.split(",")
    if len(values) == 6 and not _ENGINE.fullmatch(values[0]):  # MKL-DNN 0.x had no other engine
        values.insert(0, "cpu")
    names = _FIELDS_BEFORE_ATTRIBUTES if len(values) == 7 and template is _FIELDS else template
    if len(values) != len(names):
        return None
    given = dict(zip(names, values, strict=True))
    primitive = Primitive(*(given.get(name, "") for name in _FIELDS))
    return primitive if _ENGINE.fullmatch(primitive.engine) and primitive.primitive else None


def _add_row(log: _Log, primitive: Primitive, timestamp: str | None, milliseconds: str) -> None:
    whole, _, fraction = (timestamp or "").partition(".")
    start = int(whole + fraction[:6].ljust(6, "0")) if timestamp else None
    log.numbers.append(log.executed.setdefault(primitive, len(log.executed)))
    log.starts.append(start if start is not None and start < 2**62 else None)
    log.durations.append(min(round(float(milliseconds) * 1e6), 10**15))
    if primitive.primitive != "reorder":
        log.rows_to_last_real_work = len(log.numbers)
    if log.pending and log.pending.pop(primitive, None) is None:
        log.pending.pop(_with_any_sizes(primitive), None)


def _with_any_sizes(primitive: Primitive) -> Primitive:
    """The primitive without its sizes. Sizes that are given only at run time are logged as `*` at creation."""
    return primitive._replace(memory_descriptors="", attributes="", problem_desc="*")


def _unfinished(log: _Log) -> list[str]:
    """The primitives at which a hung run stopped.

    They were created and never run, and nothing ran after them but reorders, which prepare their inputs.
    """
    if not log.numbers and len(log.pending) > _MOST_NAMED:  # a log of creations alone
        return []
    last = [p for p, rows in log.pending.items() if rows >= log.rows_to_last_real_work]
    passed = [p for p, rows in log.pending.items() if rows < log.rows_to_last_real_work]
    for primitive in passed[:_MOST_NAMED]:
        log.warnings.add(f"created and never run, though others ran after it: {primitive.description}")
    log.warnings.add(
        "another primitive was created and never run", len(passed[_MOST_NAMED:] + last[_MOST_NAMED:])
    )
    return [primitive.description for primitive in last[-_MOST_NAMED:]]


def _work(log: _Log) -> pl.DataFrame:
    def described(primitive: Primitive) -> dict[str, object]:
        engine, _, index = primitive.engine.partition(":")
        name = f"{primitive.primitive}:{primitive.implementation}".rstrip(":")
        direction = primitive.prop_kind.partition("_")[0]
        return {
            "kind": "cpu" if engine == "cpu" else "kernel",
            "device": None if engine == "cpu" else int(index or 0),
            "kernel": name,
            "short_name": name,
            "ops": encode_ops([signature_of(primitive)]),
            "dir": "bprop" if direction == "backward" else "fprop",
            "phase": direction if direction in ("forward", "backward") else "other",
        }

    if not log.numbers:
        return conform({}, WORK)
    distinct = list(map(described, log.executed))
    rows = pl.DataFrame(distinct, {name: WORK[name] for name in distinct[0]})[log.numbers].with_columns(
        start=pl.Series(log.starts, dtype=pl.Int64), duration=pl.Series(log.durations, dtype=pl.Int64)
    )
    if not rows["start"].has_nulls():
        rows = rows.sort("start", maintain_order=True)
    return conform(
        rows.with_columns(
            calls=pl.concat_list(pl.int_range(pl.len())),
            seqs=pl.lit([-1]),
            sub=0,
            mod=pl.lit("onednn"),
            matched=False,
            host_ns=pl.when(pl.col("kind") == "cpu").then("duration"),
            host_self_ns=pl.when(pl.col("kind") == "cpu").then("duration"),
        ),
        WORK,
    )
