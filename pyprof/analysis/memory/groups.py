"""What is alive at a moment, in groups that sum to it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from pyprof.analysis.memory.ledger import Ledger, alive_at
from pyprof.analysis.memory.usage import Usage

BEFORE = "(before the recording)"
UNRECORDED = "(not recorded)"


@dataclass
class Group:
    name: str
    bytes: int = 0
    count: int = 0  # of the blocks that the recording shows
    before_bytes: int = 0  # the part that is older than the recording


def _unless_known(what: str, node: str | None, phase: str | None) -> str:
    """A name for a block whose `what` is unknown. The autograd thread has no Python frame, but it has a node."""
    return (
        f"(no {what}) {node}" if node else f"({phase})" if phase in ("optimizer", "data") else f"(no {what})"
    )


def line_name(line: str | None, is_def: bool | None, node: str | None, phase: str | None) -> str:
    if not line:
        return _unless_known("line", node, phase)
    return f"{line} (def)" if is_def else line


_KEYS: dict[str, tuple[tuple[str, ...], Callable[..., str]]] = {
    "line": (("line", "line_is_def", "node", "phase"), line_name),
    "path": (("path", "phase"), lambda path, phase: path or _unless_known("module", None, phase)),
    "op": (
        ("op", "node"),
        lambda op, node: op.removeprefix("aten::") if op else _unless_known("op", node, None),
    ),
    "phase": (("phase",), lambda phase: phase or "other"),
    "kind": (("kind",), str),
}
IS_UNPLACED = (pl.col("born") == 0) & pl.col("phase").is_null()  # a snapshot can know an old block's place


def untracked_at(ledger: Ledger, moment: int) -> tuple[int, int]:
    """The bytes that no block accounts for: those from before the recording, and those whose events are lost."""
    now = int(ledger.untracked[moment])
    before = max(min(int(ledger.untracked[0]), now), 0)
    return before, now - before


def groups_at(usage: Usage, moment: int, key: str) -> list[Group]:
    """Groups the blocks that are alive at a moment, with the largest group first."""
    columns, name_of = _KEYS[key]
    size = pl.col("bytes")
    sums = (
        usage.blocks.filter(alive_at(moment))
        .group_by(IS_UNPLACED.alias("unplaced") & (key != "kind"), *columns)
        .agg(size.sum(), pl.len(), before=size.filter(pl.col("born") == 0).sum())
    )
    parts: list[Any] = [
        (BEFORE if unplaced else name_of(*values), size, count, before)
        for unplaced, *values, size, count, before in sums.iter_rows()
    ]
    before, unrecorded = untracked_at(usage.ledger, moment)
    parts.append(("unknown" if key == "kind" else BEFORE, before, 0, before))
    parts.append(("unknown" if key == "kind" else UNRECORDED, unrecorded, 0, 0))
    groups: dict[str, Group] = {}
    for name, size, count, before in parts:
        if size or count:
            group = groups.setdefault(name, Group(name))
            group.bytes += size
            group.count += count
            group.before_bytes += before
    return sorted(groups.values(), key=lambda group: (-group.bytes, group.name))
