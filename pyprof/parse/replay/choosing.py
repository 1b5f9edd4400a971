"""Chooses which of many captured graphs a replay ran.

A server captures dozens of sizes, often with the same kernels. The size is told by the grids, or else by the
step's tokens, or else by the shapes of the ops after the replay. Two models that run the same kernels can be
told apart only by their grids.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from pyprof.parse.replay.captured_graphs import Graph
from pyprof.parse.replay.fitting import Fit, Ran, fit

Fits = dict[Graph, Fit]

# Unless told otherwise, engines capture these sizes, and then the multiples of the step.
_USUAL_SMALL_SIZES, _USUAL_SIZE_STEP = (1, 2, 4), 8


class Replay(NamedTuple):
    """Everything that is known about one replay. Equal replays are looked up once."""

    kernels: tuple[Ran, ...]
    in_capture_order: bool  # the kernels are sorted by node id, rather than in the order that they ran
    around: str | None  # the ops around the graph's launch
    tokens: int | None  # of the engine's step
    requests: int | None
    rows_nearby: frozenset[int]  # of the activations of the ops that ran just after it
    own_graphs: int  # how many of this trace's graphs had been captured by then


class Chooser:
    def __init__(self, graphs: list[Graph]) -> None:
        self._graphs = graphs
        self._sizes = sorted({graph.size for graph in graphs if graph.size})
        self._fits: dict[tuple[int, bool, Graph], Fit | None] = {}
        self._sequences: dict[tuple[Ran, ...], int] = {}

    def candidates(self, replay: Replay) -> tuple[Fits, bool]:
        """The graphs that the replay may have run, and whether some were refused only because of their size."""
        own = [graph for graph in self._graphs if graph.captured_at][: replay.own_graphs]
        graphs = own + [graph for graph in self._graphs if not graph.captured_at]
        alike = [graph for graph in graphs if replay.around and graph.around == replay.around]
        if fits := self._best(replay, alike):
            return fits, False
        wanted = replay.tokens or replay.requests
        if not wanted:
            fits = self._best(replay, graphs)
            witnessed = {graph.size for graph in fits} & replay.rows_nearby
            if len(witnessed) == 1:
                return {graph: each for graph, each in fits.items() if graph.size in witnessed}, False
            is_other = any(
                _is_of_other_rows(graph, replay) and not each.by_grids for graph, each in fits.items()
            )
            return ({}, True) if is_other and not witnessed else (fits, False)

        # A draft model's graphs, and some engines' sizes, count requests.
        larger = [size for size in self._sizes if size >= wanted]
        for size in dict.fromkeys([*larger[:1], replay.requests, *larger[1:]]):
            fits = self._best(replay, [graph for graph in graphs if size and graph.size == size])
            if size and fits and self._is_padded_to(size, wanted, replay, fits):
                return fits, False
        fits = self._best(replay, graphs)
        sure = {graph: each for graph, each in fits.items() if each.by_grids or not _tells_size(graph)}
        return (sure, False) if len(sure) == len(fits) else ({}, True)

    def _is_padded_to(self, size: int, wanted: int, replay: Replay, fits: Fits) -> bool:
        """Whether the engine padded the batch to this size. It takes the next size up, which the capture may lack."""
        if size == wanted or size in replay.rows_nearby or any(each.by_grids for each in fits.values()):
            return True
        place = self._sizes.index(size)
        below, above = self._sizes[:place][-1:], self._sizes[place + 1 :][:1]
        is_usual_size = wanted in _USUAL_SMALL_SIZES or wanted % _USUAL_SIZE_STEP == 0
        follows_a_hole = size - below[0] > above[0] - size if below and above else is_usual_size
        is_next = wanted < size < 2 * wanted and all(smaller < wanted for smaller in below)
        is_contradicted = any(wanted <= rows < size for rows in replay.rows_nearby - {wanted})
        return is_next and not follows_a_hole and not is_contradicted

    def _best(self, replay: Replay, graphs: list[Graph]) -> Fits:
        sequence = self._sequences.setdefault(replay.kernels, len(self._sequences))
        fits = {}
        for graph in graphs:
            key = (sequence, replay.in_capture_order, graph)
            if key not in self._fits:
                self._fits[key] = fit(replay.kernels, graph, replay.in_capture_order)
            if found := self._fits[key]:
                fits[graph] = found
        least = min((each.misfits for each in fits.values()), default=0)
        return {graph: each for graph, each in fits.items() if each.misfits == least}


def _is_of_other_rows(graph: Graph, replay: Replay) -> bool:
    """Whether the ops after the replay have too many or too few rows for a graph of this size."""
    size = graph.size or 1
    counts_rows = graph.size_is_stated and size > 1 and size == graph.usual_rows
    return (
        counts_rows
        and bool(replay.rows_nearby)
        and not any(rows <= size < 2 * rows for rows in replay.rows_nearby)
    )


def _tells_size(graph: Graph) -> bool:
    """Whether the graph's size is known. Activations with one row may be a single sequence of any length."""
    return graph.size_is_stated or (graph.size or 1) > 1


def in_series(replays: Sequence[Fits], files: Sequence[Sequence[Graph]]) -> list[Fits]:
    """Narrow the choices for a model that was captured in pieces, which are replayed in the order of capture."""
    pieces: dict[int, set[Graph]] = defaultdict(set)
    where = defaultdict(list)
    for place, fits in enumerate(replays):
        for graph in fits:
            where[graph].append(place)
    for graphs in files:
        for _, run in groupby(graphs, lambda graph: graph.size if graph.size_is_stated else None):
            series = [graph for graph in run if graph in where]
            for start in where[series[0]] if 1 < len(series) <= len(replays) else ():
                following = replays[start : start + len(series)]
                if len(following) == len(series) and all(map(dict.__contains__, following, series)):
                    for place, graph in enumerate(series, start):
                        pieces[place].add(graph)
    return [
        {graph: each for graph, each in fits.items() if graph in pieces[place]} if pieces[place] else fits
        for place, fits in enumerate(replays)
    ]
