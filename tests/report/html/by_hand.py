"""Figures that the page shows and no command gives, worked out from the rows in the slow and obvious way."""

from collections import Counter, defaultdict
from typing import NamedTuple

import polars as pl

from pyprof.analysis.measures.collective_matching import collective_name
from pyprof.analysis.memory.groups import BEFORE, UNRECORDED, line_name


class Call(NamedTuple):
    """One rank's part in a collective. It has no `last` rank if the others' parts are not known."""

    rank: str
    name: str
    bytes: int
    start: int
    time_ns: int
    transfer_ns: int
    last: str | None


def collective_calls(commands):
    """Ranks make the same calls in the same order, in a step or else in the capture. The briefest came last."""
    sequences = defaultdict(lambda: defaultdict(list))
    for rank in commands.ranks:
        rows = rank.scope.filter(pl.col("category") == "communication").collect()
        for row in rows.sort("launch_start", maintain_order=True).iter_rows(named=True):
            name, time = collective_name(row["ops"], row["kernel"]), row["duration"]
            call = Call(rank.name, name, row["bytes"] or 0, row["start"], time, time, None)
            sequences[row["step"] if rank.by_step else None][rank.name].append(call)
    for of_ranks in sequences.values():
        alike = defaultdict(list)
        for calls in of_ranks.values():
            alike[tuple(call.name for call in calls)].append(calls)
        for parts in (parts for ranks in alike.values() for parts in zip(*ranks, strict=True)):
            last = min(parts, key=lambda call: call.time_ns)
            for call in parts:
                yield call._replace(transfer_ns=last.time_ns, last=last.rank) if len(parts) > 1 else call


def collectives_of(rank, calls, job):
    """One rank's `collectives`, as the JSON has those of the whole `job`. Sizes within a factor of two share a row."""
    kinds = defaultdict(list)
    for call in calls:
        if call.rank == rank:
            kinds[call.name, call.bytes.bit_length(), call.last is not None].append(call)

    def record(name, is_matched, own):
        time, transfer, size = (
            sum(getattr(call, part) for call in own) for part in ("time_ns", "transfer_ns", "bytes")
        )
        caused = Counter()
        for call in own:
            caused[call.last] += call.time_ns - call.transfer_ns
        (ranks,) = {
            kind["group_size"]
            for kind in job
            if (kind["name"], kind["waiting_ns"] is not None) == (name, is_matched)
        }
        rate = size / transfer if size else None
        return {
            "name": name,
            "bytes": size // len(own) or None,
            "group_size": ranks,
            "calls": len(own),
            "time_ns": time,
            "waiting_ns": time - transfer if is_matched else None,
            "last_rank": max(+caused, key=caused.get, default=None),
            "algorithm_gbps": rate,
            "bus_gbps": rate and _bus_rate(name, rate, ranks),
        }

    records = (record(name, is_matched, own) for (name, _, is_matched), own in kinds.items())
    return sorted(records, key=lambda kind: -kind["time_ns"])


def _bus_rate(name, rate, ranks):
    """As nccl-tests defines it."""
    if name in ("broadcast", "reduce"):
        return rate
    return ranks and rate * (2 if name == "all_reduce" else 1) * (ranks - 1) / ranks


def alive(usage, moment):
    """The bytes and the number of blocks for each line, op and kind, after that many events."""
    sizes, counts = Counter(), Counter()
    for block in usage.blocks.filter(pl.col("born") <= moment, pl.col("died") > moment).iter_rows(named=True):
        line = line_name(block["line"], block["line_is_def"], block["node"], block["phase"])
        if block["born"] == 0 and block["phase"] is None:
            line = BEFORE
        sizes[line, block["op"] or "", block["kind"]] += block["bytes"]
        counts[line, block["op"] or "", block["kind"]] += 1
    # What the allocator counts beyond the blocks is old, as far as it was there at the start.
    beyond = int(usage.ledger.levels[moment]) - sizes.total()
    old = max(min(int(usage.ledger.untracked[0]), beyond), 0)
    sizes[BEFORE, "", "unknown"] += old
    sizes[UNRECORDED, "", "unknown"] += beyond - old
    return {site: (size, counts[site]) for site, size in sizes.items() if size}
