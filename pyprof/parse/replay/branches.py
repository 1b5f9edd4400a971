"""Pairs a replay's kernels with a graph's nodes, where branches may have run in another order.

The matcher gives the pairs that are in order, the *anchors*. Between them lie *zones*, in which a kernel can be
any node like it, as far as the order of its stream allows. Kernels and nodes are given as numbers that are
equal where a kernel can be a node.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from pyprof.parse.replay.matcher import END, START, Reference

Choices = tuple[int, ...]  # the nodes that a kernel can be, the likeliest first
Zone = tuple[range, range]  # kernels, and the nodes that they are among

_LONGEST_BRANCH = 32  # kernels; a longer run on another stream is the main line, moved there by the driver
_NARROWING_ROUNDS = 3  # each round can settle more nodes, and stopping early only leaves more choices


def misfits(ran: Sequence[int], captured: Sequence[int]) -> int:
    """How many items of either side have no partner, whatever the order."""
    surplus = Counter(ran)
    surplus.subtract(captured)
    return sum(map(abs, surplus.values()))


def node_choices(ran: Sequence[int], captured: Sequence[int], streams: Sequence[int | None]) -> list[Choices]:
    """`streams` has each kernel's stream, and is empty if the kernels are known to be in the order of capture."""
    anchors = _uncrossed(_pairs_in_order(ran, captured), ran, captured)
    for kernel in _on_branches(streams):
        anchors.pop(kernel, None)
    choices: list[Choices] = [(anchors[kernel],) if kernel in anchors else () for kernel in range(len(ran))]
    for kernels, nodes in _zones(anchors, ran, captured):
        choices[kernels.start : kernels.stop] = _within(kernels, nodes, ran, captured, streams)
    return choices


def _pairs_in_order(ran: Sequence[int], captured: Sequence[int]) -> dict[int, int]:
    """The kernels that have one candidate, and that are in the same order as their nodes."""
    # A kernel is displaced only by those before it that the trace lacks or has twice.
    extra, missing = (Counter(ran) - Counter(captured)).total(), (Counter(captured) - Counter(ran)).total()
    reference = Reference(np.array([START, *captured, END]))
    found = reference.find(
        np.array([START, *ran, END]), shortest=1, allowed_offsets=range(-extra, missing + 1)
    )
    node = np.full(len(ran) + 2, -1)
    for items, offsets, _ in found:
        if len(offsets) == 1:
            node[items.start : items.stop] = np.arange(items.start, items.stop) + offsets[0] - 1
    kernels = np.flatnonzero(node[1:-1] >= 0)
    nodes = node[1:-1][kernels]
    latest_before = np.maximum.accumulate(np.append(-1, nodes))[:-1]
    earliest_after = np.minimum.accumulate(np.append(nodes, len(captured))[::-1])[::-1][1:]
    in_order = (latest_before < nodes) & (nodes < earliest_after)
    return dict(zip(kernels[in_order].tolist(), nodes[in_order].tolist(), strict=True))


def _uncrossed(pairs: dict[int, int], ran: Sequence[int], captured: Sequence[int]) -> dict[int, int]:
    """Drop the pairs that a kernel has moved across, since they may have moved along with it."""
    surplus = Counter(ran)
    surplus.subtract(captured)
    before: Counter[int] = Counter()
    crossing: set[int] = set()  # the items with more of a surplus on one side than the whole has

    def count(items: Sequence[int], change: int) -> None:
        for item in items:
            before[item] += change
            if min(0, surplus[item]) <= before[item] <= max(0, surplus[item]):
                crossing.discard(item)
            else:
                crossing.add(item)

    kept, next_kernel, next_node = {}, 0, 0
    for kernel, node in pairs.items():
        if kernel > next_kernel or node > next_node:
            count(ran[next_kernel:kernel], 1)
            count(captured[next_node:node], -1)
        if not crossing:
            kept[kernel] = node
        next_kernel, next_node = kernel + 1, node + 1
    return kept


def _on_branches(streams: Sequence[int | None]) -> Iterator[int]:
    """The kernels in short runs off the main stream. Two with one name can swap places without it showing."""
    if len(set(streams)) < 2:
        return
    main = Counter(streams).most_common(1)[0][0]
    on_main = [-1, *(kernel for kernel, stream in enumerate(streams) if stream == main), len(streams)]
    for before, after in pairwise(on_main):
        if after - before <= _LONGEST_BRANCH or after == len(streams) or before < 0:
            yield from range(before + 1, after)


def _zones(anchors: dict[int, int], ran: Sequence[int], captured: Sequence[int]) -> list[Zone]:
    """The gaps between anchors. A gap grows over a neighbouring anchor that is like one of its own items."""
    pairs = [(-1, -1), *sorted(anchors.items()), (len(ran), len(captured))]
    spans: list[tuple[int, int]] = []  # each lies between two of the pairs

    def zone(low: int, high: int) -> Zone:
        return range(pairs[low][0] + 1, pairs[high][0]), range(pairs[low][1] + 1, pairs[high][1])

    def contents(low: int, high: int) -> set[int]:
        kernels, nodes = zone(low, high)
        return {*ran[kernels.start : kernels.stop], *captured[nodes.start : nodes.stop]}

    low = 0
    while low + 1 < len(pairs):
        high = low + 1
        inside = contents(low, high)
        while inside:
            if high + 1 < len(pairs) and ran[pairs[high][0]] in inside:
                inside |= contents(high, high + 1)
                high += 1
            elif low and ran[pairs[low][0]] in inside:
                wider = spans.pop()[0] if spans and spans[-1][1] == low else low - 1
                inside |= contents(wider, low)
                low = wider
            else:
                spans.append((low, high))
                break
        low = high
    return [zone(*span) for span in spans]


def _within(
    kernels: range, nodes: range, ran: Sequence[int], captured: Sequence[int], streams: Sequence[int | None]
) -> list[Choices]:
    like: dict[int, list[int]] = defaultdict(list)
    for node in nodes:
        like[captured[node]].append(node)
    counts = Counter(ran[kernel] for kernel in kernels)
    open_to = {
        kernel: like[ran[kernel]] if counts[ran[kernel]] <= len(like[ran[kernel]]) else []
        for kernel in kernels
    }
    if streams and len({streams[kernel] for kernel in kernels}) > 1:
        open_to = _in_stream_order(open_to, streams) or open_to
    choices, taken = [], set()
    for options in open_to.values():
        likeliest = next((node for node in options if node not in taken), None)
        taken.add(likeliest)
        choices.append(() if likeliest is None else (likeliest, *options))
    return choices


def _in_stream_order(
    open_to: dict[int, list[int]], streams: Sequence[int | None]
) -> dict[int, list[int]] | None:
    """Narrow the options, since a stream runs its nodes in the order of capture. None if no order fits."""
    chains = defaultdict(list)
    for kernel in filter(open_to.get, open_to):
        chains[streams[kernel]].append(kernel)
    narrowed = dict(open_to)
    for _ in range(_NARROWING_ROUNDS):
        settled = {options[0] for options in narrowed.values() if len(options) == 1}
        for chain in chains.values():
            for order, sign in ((chain, 1), (chain[::-1], -1)):
                bound = -np.inf
                for kernel in order:
                    options = narrowed[kernel]
                    free = options if len(options) == 1 else [node for node in options if node not in settled]
                    narrowed[kernel] = [node for node in free if sign * node > bound]
                    if not narrowed[kernel]:
                        return None
                    bound = min(sign * node for node in narrowed[kernel])
    return narrowed
