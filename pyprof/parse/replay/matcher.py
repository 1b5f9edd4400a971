"""The one sequence matcher: for each item of a query, the places in a reference that it may repeat.

An item's *candidates* are the places where a stretch of the query around it occurs in the reference. The
stretch is one of two kinds:

- `Reference.find` takes the longest there is. That suits a query that should be the reference over again, such
  as a step or a graph, because it tells like layers apart by their distance from the ends.
- `Reference.find_windows` takes one that the caller gives. That suits a reference of many steps whose shapes
  vary, where the longest stretch would single out one step by chance and hide that the others disagree.

Models repeat their layers, so an item often has many candidates. A diff library would pick one of them and
hide the doubt. Here all are kept, and a caller borrows only the facts that they agree on.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.parse.arrays import Flags, Hashes, Ints, changes, mix, positions_of, take

# Items are numbers from 0 up. Put these two around both sequences to tie a stretch to an end.
START, END = -1, -2
# A short stretch can occur by chance, so it gives way to one that is several times as long.
LONGEST_BY_CHANCE = 15
OUTWEIGHED_BY = 4
_HASH_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
_MOST_CANDIDATES_AT_ONCE = 1_000_000  # a long loop has thousands for each of its items
_NOTHING = np.zeros(0, np.int64)


class Match(NamedTuple):
    """Consecutive items of the query that have the same candidates."""

    items: range
    offsets: Ints  # an item's index plus each of these is a candidate; empty if it has none
    context: range  # the items around them that were found along with them

    def pieces(self) -> Iterator["Match"]:
        """The same match in parts that are small enough to list every candidate of."""
        size = max(1, _MOST_CANDIDATES_AT_ONCE // max(1, len(self.offsets)))
        for first in range(0, len(self.items), size):
            yield self._replace(items=self.items[first : first + size])


class Candidates(NamedTuple):
    """The candidates of some items. Items that have the same ones can share a group."""

    group: Ints  # for each item, or -1 if it has none
    starts: Ints  # where each group begins in `places`
    places: Ints  # in the reference, ascending within each group

    @staticmethod
    def of(matches: Sequence[Match]) -> "Candidates":
        """Those of all the matches' items, in order."""
        counts = np.concatenate(
            [_NOTHING, *(np.full(len(each.items), len(each.offsets)) for each in matches)]
        )
        places = (np.add.outer(np.array(each.items), each.offsets).ravel() for each in matches)
        group = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1)
        return Candidates(
            group, (np.cumsum(counts) - counts)[counts > 0], np.concatenate([_NOTHING, *places])
        )

    def extremes(self, values: Ints) -> tuple[Ints, Ints]:
        """For each item, the least and the greatest of its candidates' values; -1 if it has none."""
        theirs = values[self.places]
        least, most = np.minimum.reduceat(theirs, self.starts), np.maximum.reduceat(theirs, self.starts)
        return take(least, self.group), take(most, self.group)

    def donors(self, fact: Ints) -> Ints:
        """For each item, a candidate to borrow the fact from; -1 if it has none, or if they disagree."""
        least, most = self.extremes(fact)
        return np.where(least == most, take(self.places[self.starts], self.group), -1)


class _Stretch(NamedTuple):
    start: int
    stop: int
    offsets: Ints


class Reference:
    """A sequence to look queries up in."""

    def __init__(self, items: Ints) -> None:
        self._items = items
        self._forward = _Index(items)

    def find(self, query: Ints, shortest: int, allowed_offsets: range | None = None) -> list[Match]:
        """Cover the query with matches, in order.

        The query is cut into the longest stretches that the reference has, once from its front and once from
        its back, so every item lies in two. It has candidates only if one has at least `shortest` items. With
        `allowed_offsets`, only candidates at those distances from the item's own index count.
        """
        allowed = range(-len(query), len(self._items)) if allowed_offsets is None else allowed_offsets
        forward = list(self._forward.stretches(query, allowed))
        backward = forward if len(forward) <= 1 else self._from_the_back(query, allowed)
        matches = []
        start = front = back = 0
        while start < len(query):
            stop = min(forward[front].stop, backward[back].stop)
            matches.append(_combined(range(start, stop), forward[front], backward[back], query, shortest))
            if forward[front].stop == stop:
                front += 1
            if backward[back].stop == stop:
                back += 1
            start = stop
        return matches

    def find_windows(self, query: Ints, items: Ints, starts: Ints, lengths: Ints, lends: Flags) -> Candidates:
        """The candidates of some items of the query, each by the stretch with that start and length.

        Only the places that `lends` flags count, so the query can be the reference itself.
        """
        hashes = self._forward.hashes if query is self._items else _StretchHashes(query)
        asked = pl.DataFrame({"hash": mix(hashes.of(starts, lengths), lengths), "inset": items - starts})
        questions = asked.unique().with_row_index("question")
        found = [pl.DataFrame(schema={"question": pl.UInt32, "place": pl.Int64})]
        for length in np.unique(lengths).tolist():
            begins = np.arange(len(self._items) - length + 1)
            windows = pl.DataFrame(
                {"begin": begins, "hash": mix(self._forward.hashes.of(begins, length), length)}
            )
            found.append(
                windows.join(questions, "hash").select("question", place=pl.col("begin") + pl.col("inset"))
            )
        pairs = pl.concat(found)
        pairs = pairs.filter(lends[pairs["place"].to_numpy()]).sort("question", "place")
        answered = pairs["question"].to_numpy()
        firsts = np.flatnonzero(changes(answered))
        question = asked.join(questions, ["hash", "inset"], "left", maintain_order="left")["question"]
        group = positions_of(answered[firsts], len(questions))[question.to_numpy()]
        return Candidates(group, firsts, pairs["place"].to_numpy())

    def _from_the_back(self, query: Ints, allowed: range) -> list[_Stretch]:
        length, surplus = len(query), len(self._items) - len(query)
        mirrored = range(surplus - allowed.stop + 1, surplus - allowed.start + 1)
        return [
            _Stretch(length - stop, length - start, (surplus - offsets)[::-1])
            for start, stop, offsets in self._backward.stretches(query[::-1], mirrored)
        ][::-1]

    @cached_property
    def _backward(self) -> "_Index":
        return _Index(self._items[::-1])


def _combined(items: range, one: _Stretch, other: _Stretch, query: Ints, shortest: int) -> Match:
    """Settle the candidates of some items from the two stretches that they lie in."""

    def weight(stretch: _Stretch) -> int:
        """Its length, in which START and END count twice."""
        if not len(stretch.offsets):
            return 0
        ends = int(query[stretch.start] == START) + int(query[stretch.stop - 1] == END)
        return stretch.stop - stretch.start + ends

    shorter, longer = sorted((one, other), key=weight)
    if weight(longer) < shortest:
        return Match(items, longer.offsets[:0], items)
    shared = one.offsets if one is other else np.intersect1d(one.offsets, other.offsets, assume_unique=True)
    if len(shared):
        return Match(items, shared, range(min(one.start, other.start), max(one.stop, other.stop)))
    is_outweighed = weight(shorter) <= LONGEST_BY_CHANCE and OUTWEIGHED_BY * weight(shorter) < weight(longer)
    if weight(shorter) < shortest or is_outweighed:
        return Match(items, longer.offsets, range(longer.start, longer.stop))
    return Match(items, np.union1d(one.offsets, other.offsets), range(longer.start, longer.stop))


class _StretchHashes:
    """A rolling hash, which compares two stretches of any length in constant time."""

    def __init__(self, items: Ints) -> None:
        def powers(base: int) -> Hashes:
            return np.cumprod(np.full(len(items), base, np.uint64), dtype=np.uint64)

        self._sums = np.append(np.uint64(0), np.cumsum(mix(items) * powers(_HASH_BASE)))
        self._unshift = powers(pow(_HASH_BASE, -1, 2**64))

    def of(self, starts: Ints, length: Ints | int) -> Hashes:
        return (self._sums[starts + length] - self._sums[starts]) * self._unshift[starts]


class _Index:
    """The reference, read in one direction."""

    def __init__(self, items: Ints) -> None:
        self._items = items
        self._order = np.argsort(items, kind="stable")
        self._sorted = items[self._order]
        self.hashes = _StretchHashes(items)

    def stretches(self, query: Ints, allowed: range) -> Iterator[_Stretch]:
        """Each stretch is the longest that begins where the last one stopped. An unknown item stands alone."""
        hashes = _StretchHashes(query)
        lows, highs = self._sorted.searchsorted(query, "left"), self._sorted.searchsorted(query, "right")
        start = 0
        while start < len(query):
            places = self._order[lows[start] : highs[start]]
            first, stop = places.searchsorted([start + allowed.start, start + allowed.stop])
            length, places = self._longest(query, hashes, start, places[first:stop])
            yield _Stretch(start, start + length, places - start)
            start += length

    def _longest(self, query: Ints, hashes: _StretchHashes, start: int, places: Ints) -> tuple[int, Ints]:
        """The query's item at `start` is at `places`. Find how far the two go on alike, and where they do."""
        length, too_long = 1, len(query) - start + 1
        trial = too_long - 1  # most queries are found whole
        while len(places) > 1 and trial > length:
            fitting = places[: places.searchsorted(len(self._items) - trial, "right")]
            fitting = fitting[self.hashes.of(fitting, trial) == hashes.of(np.array([start]), trial)]
            if len(fitting):
                length, places = trial, fitting
            else:
                too_long = trial
            trial = min(2 * length, (length + too_long) // 2)
        if len(places) == 1:
            theirs = self._items[places[0] : places[0] + too_long - 1]
            differs = theirs != query[start : start + len(theirs)]
            length = int(differs.argmax()) or len(theirs)
        return length, places
