"""Checks whether a replay fits a captured graph, and finds which node each of its kernels then is."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from pyprof.model.tables import COPY_KINDS
from pyprof.parse.replay import nameless
from pyprof.parse.replay.branches import Choices, misfits, node_choices
from pyprof.parse.replay.captured_graphs import Graph, Node
from pyprof.parse.replay.spelling import are_same_grid, are_spellings

# The share of kernels that may lack a partner. Another size or model differs in every layer, and a damaged trace
# only here and there.
MOST_MISFITS = 0.02
FEWEST_NODES_FOR_A_MISFIT = 12  # in a smaller graph, one different kernel may well mean another graph
MOST_DOUBTFUL = 0.1  # if more of the pairs look wrong, it is not this graph
LEAST_RESEMBLING = 0.25  # so many kernels' names must support their ops, or an equal count may be chance
_ANY = "?"


class Ran(NamedTuple):
    """A replayed kernel, copy or memset."""

    kind: str
    name: str
    grid: str | None
    stream: int | None


class Fit(NamedTuple):
    choices: list[Choices]  # for each kernel
    misfits: int
    by_grids: bool  # most kernels had grids on both sides, so the graph's size is the replay's
    by_place: bool  # most had no name to go by


def fit(replay: Sequence[Ran], graph: Graph, in_capture_order: bool) -> Fit | None:
    # Some traces and records lack a graph's copies, and some drivers make two of one.
    counts = Counter(ran.kind for ran in replay), Counter(node.kind for node in graph.nodes)
    kinds = {"kernel", *(kind for kind in COPY_KINDS if counts[0][kind] == counts[1][kind])}
    places = [place for place, ran in enumerate(replay) if ran.kind in kinds]
    numbers = [number for number, node in enumerate(graph.nodes) if node.kind in kinds]
    allowed = max(1, int(MOST_MISFITS * len(numbers))) if len(numbers) >= FEWEST_NODES_FOR_A_MISFIT else 0
    if not places or abs(len(places) - len(numbers)) > allowed:
        return None
    kernels, nodes = [replay[place] for place in places], [graph.nodes[number] for number in numbers]
    ran_tokens, node_tokens, compared = _tokens(kernels, nodes)
    unsure = [place for place, node in enumerate(nodes) if _is_nameless(node) or node.from_warm_up]
    streams = [] if in_capture_order else [ran.stream for ran in kernels]

    found = _by_place(kernels, nodes, ran_tokens, node_tokens, streams) if unsure else None
    if found is None:
        differ = misfits(ran_tokens, node_tokens)
        if differ > allowed:
            return None
        found = node_choices(ran_tokens, node_tokens, streams), differ
    choices, differ = found

    guessed = {
        place: (nodes[options[0]], kernels[place].name)
        for place, options in enumerate(choices)
        if options and _is_nameless(nodes[options[0]])
    }
    wrong = nameless.doubtful(guessed)
    resembling = sum(nameless.resembles(node.op or "", name) for node, name in guessed.values())
    named = sum(node.kind == "kernel" and node.name is not None for node in nodes)
    is_unfounded = named + resembling < LEAST_RESEMBLING * (named + len(guessed)) and not graph.captured_at
    if len(wrong) > MOST_DOUBTFUL * len(nodes) or is_unfounded or not any(choices):
        return None
    # Branches run in any order, so there a place tells nothing.
    unknown = wrong | set(guessed) if graph.has_branches and not in_capture_order else wrong
    whole: list[Choices] = [()] * len(replay)
    for kept, (place, options) in enumerate(zip(places, choices, strict=True)):
        whole[place] = () if kept in unknown else tuple(numbers[option] for option in options)
    return Fit(whole, differ + len(wrong), 2 * compared > counts[1]["kernel"], len(guessed) > named)


def _is_nameless(node: Node) -> bool:
    return node.kind == "kernel" and node.name is None


def _by_place(
    kernels: list[Ran],
    nodes: list[Node],
    ran_tokens: list[int],
    node_tokens: list[int],
    streams: list[int | None],
) -> tuple[list[Choices], int] | None:
    """Pair the first kernel with the first node, and so on, if the names that are known agree with that."""
    if len(set(streams)) > 1 or [ran.kind for ran in kernels] != [node.kind for node in nodes]:
        return None
    named = [place for place, node in enumerate(nodes) if not _is_nameless(node)]
    differing = {place for place in named if ran_tokens[place] != node_tokens[place]}
    # A library can choose another kernel while it is captured. If that kernel is elsewhere, the order has changed.
    has_moved = {ran_tokens[place] for place in differing} & {node_tokens[place] for place in differing}
    if has_moved or not all(nodes[place].from_warm_up for place in differing):
        return None
    if len(differing) > MOST_DOUBTFUL * len(named):
        return None
    return [() if place in differing else (place,) for place in range(len(nodes))], len(differing)


def _tokens(kernels: list[Ran], nodes: list[Node]) -> tuple[list[int], list[int], int]:
    """Number the kernels and the nodes, equally where a kernel can be a node. Also count the grids compared."""
    ran_names = {ran.name for ran in kernels if ran.kind == "kernel"}
    node_names = {node.name for node in nodes if node.kind == "kernel" and node.name}
    # Names that can't be told apart become one.
    same = {name: name for name in ran_names | node_names}
    for name in sorted(node_names - ran_names):
        for other in sorted(ran_names - node_names):
            if are_spellings(name, other):
                old, new = same[name], same[other]
                same = {key: new if value == old else value for key, value in same.items()}
    both: list[Ran | Node] = [*kernels, *nodes]
    gridless = {same[item.name] for item in both if item.name in same and not item.grid}
    grids: dict[str, set[str]] = {}
    for ran in kernels:
        if ran.kind == "kernel" and ran.grid:
            grids.setdefault(same[ran.name], set()).add(ran.grid)
    known = {same[name] for name in node_names}
    has_wildcards = any(map(_is_nameless, nodes))

    def of_kernel(ran: Ran) -> Hashable:
        if ran.kind != "kernel":
            return ran.kind
        name = same[ran.name]
        return _ANY if has_wildcards and name not in known else (name, None if name in gridless else ran.grid)

    def of_node(node: Node) -> Hashable:
        if node.kind != "kernel" or not node.name:
            return _ANY if node.kind == "kernel" else node.kind
        name, grid = same[node.name], node.grid or ""
        if name in gridless or grid in grids.get(name, ()):
            return name, None if name in gridless else grid
        return name, next((ran for ran in grids.get(name, ()) if are_same_grid(grid, node.block, ran)), grid)

    numbers: dict[Hashable, int] = {}
    ours = [numbers.setdefault(of_kernel(ran), len(numbers)) for ran in kernels]
    theirs = [numbers.setdefault(of_node(node), len(numbers)) for node in nodes]
    return ours, theirs, sum(node.name in same and same[node.name] not in gridless for node in nodes)
