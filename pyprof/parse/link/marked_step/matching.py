"""Finds which call of the marked step each timed call repeats, and which steps don't match.

A call takes only what all its candidates agree on. If one of many like layers is missing, it gets a line but
no module path.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pyprof.parse.arrays import Flags, Ints, changes, take
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.marked_step.calls import Calls, Question
from pyprof.parse.link.steps.marked import step_ranges
from pyprof.parse.replay.matcher import END, START, Candidates, Reference

PATH, STACK, LINE, PHASE = range(4)
_STEPS_NAMED = 5  # in the warning
_SHORTEST_STRETCH = 4  # fewer calls in a row are alike by chance
_EDGE = 2  # calls on each side of a place where the two steps part ways


class Alignment(NamedTuple):
    donors: Ints  # for each fact and call, the marked call to take it from, or -1
    at_edge: Flags  # the call is next to a place where the two steps part ways
    is_whole: bool  # the marked step has all the calls, in one stretch


def align(marked: Reference, facts: list[Ints], step: Ints) -> Alignment:
    """Find a timed step's calls in the marked step. Both have START and END; a fact has a number per marked call."""
    matches = marked.find(step, min(_SHORTEST_STRETCH, len(step)))
    is_whole = any(
        len(offsets) and context.start <= 1 and context.stop >= len(step) - 1
        for _, offsets, context in matches
    )
    at_edge = np.zeros(len(step), bool)
    if not is_whole:
        for items, _, _ in matches[1:]:
            at_edge[max(0, items.start - _EDGE) : items.start + _EDGE] = True
    parts = (Candidates.of([piece]) for match in matches for piece in match.pieces())
    return Alignment(np.hstack([[part.donors(fact) for fact in facts] for part in parts]), at_edge, is_whole)


class Match:
    """For each timed token, the marked tokens that it takes its path, stack, line and phase from."""

    def __init__(self, host: HostRanges, calls: Calls) -> None:
        self._host, self._calls = host, calls
        track = calls.track
        self.tokens = tokens = np.flatnonzero(calls.is_token & ~calls.is_marked)
        steps = step_ranges(host)
        bounds = np.stack([steps.start, steps.end], axis=1).ravel()
        self.segment = np.searchsorted(np.sort(bounds), track.start, "right")  # odd inside a step
        self._numbers = steps.number
        self.donors = np.full((4, len(track)), -1)
        self._differs = np.zeros(len(track), bool)
        for in_node in (False, True):
            marked = np.flatnonzero(calls.is_token & calls.is_marked & ((calls.node >= 0) == in_node))
            self._align(marked, tokens[(calls.node[tokens] >= 0) == in_node])
        self._withhold_replaced_modules()
        self._withhold_bypassed_lines()
        self._withhold_lines_of_evaluation()

    def _align(self, marked: Ints, timed: Ints) -> None:
        calls, thread = self._calls, self._calls.track.thread
        runs = np.split(marked, np.flatnonzero(changes(thread[marked]))[1:])
        positions = np.concatenate([[START, *run, END] for run in runs]).astype(np.int64)
        keys = np.where(positions >= 0, take(calls.key, positions), positions)
        questions: tuple[Question, ...] = (
            lambda label: (label.path, label.module),
            lambda label: label.stack,
            lambda label: label.stack[-1:],
            lambda label: label.phase,
        )
        facts = [
            take(self._host.numbered(question), calls.label_for(fact in (STACK, LINE), positions))
            for fact, question in enumerate(questions)
        ]
        reference = Reference(keys)
        known: dict[bytes, Alignment] = {}
        firsts = np.flatnonzero(changes(thread[timed], self.segment[timed])).tolist()
        for start, stop in pairwise([*firsts, len(timed)]):
            run = timed[start:stop]
            step = np.concatenate([[START], calls.key[run], [END]])
            if (found := known.get(step.tobytes())) is None:
                found = known[step.tobytes()] = align(reference, facts, step)
            donors = take(positions, found.donors[:, 1:-1].ravel()).reshape(4, -1)
            # Where the steps part ways, the same op may well be another line's.
            unlike = take(calls.sizes, donors.ravel()).reshape(4, -1) != calls.sizes[run]
            self.donors[:, run] = np.where(found.at_edge[1:-1] & unlike, -1, donors)
            self._differs[run] = not found.is_whole

    def _withhold_replaced_modules(self) -> None:
        """Borrow nothing where the recorder saw other modules called than in the marked step, even with equal ops."""
        notes = [label.note for label in self._host.labels if label.note and label.note.kind == "replaced"]
        if not notes:
            return
        numbers: dict[str | None, int] = {}
        paths = self._host.per_label(lambda label: numbers.setdefault(label.path, len(numbers)), np.int64)
        step = self._step_of(self.tokens)
        path = take(paths, self.label_for(PATH, self.tokens))
        replaced = [
            n * len(numbers) + numbers[each]
            for note in notes
            for n in note.numbers
            for each in note.paths
            if each in numbers
        ]
        withheld = self.tokens[(path >= 0) & np.isin(step * len(numbers) + path, replaced)]
        self.donors[:PHASE, withheld] = -1

    def _withhold_bypassed_lines(self) -> None:
        """Borrow no line that the recorder saw a step go round, and no stack that passes through such a line."""
        steps_by_lines: dict[tuple[str, ...], list[int]] = {}
        for label in self._host.labels:
            if label.note and label.note.kind == "bypassed":
                steps_by_lines.setdefault(label.note.paths, []).extend(label.note.numbers)
        if not steps_by_lines:
            return
        step = self._step_of(self.tokens)
        for lines, steps in steps_by_lines.items():
            tokens = self.tokens[np.isin(step, steps)]
            for fact, frames in ((STACK, slice(None)), (LINE, slice(-1, None))):
                borrowed = self.label_for(fact, tokens)
                bypassed = [
                    number
                    for number in np.unique(borrowed[borrowed >= 0])
                    if not set(lines).isdisjoint(self._host.labels[number].stack[frames])
                ]
                self.donors[fact, tokens[np.isin(borrowed, bypassed)]] = -1

    def _withhold_lines_of_evaluation(self) -> None:
        """Borrow no line for a pass without gradients. It repeats the training pass's modules from another line."""
        numbered = np.array([text.numbered for text in self._host.texts])[self._calls.track.label]
        odd = self.tokens[self._differs[self.tokens]]
        evaluates = take(numbered, self.donors[LINE, odd], False) & ~numbered[odd]
        self.donors[STACK:PHASE, odd[evaluates]] = -1

    def label_for(self, fact: int, tokens: Ints) -> Ints:
        return self._calls.label_for(fact in (STACK, LINE), self.donors[fact, tokens])

    def _step_of(self, tokens: Ints) -> Ints:
        segment = self.segment[tokens]
        return take(self._numbers, np.where(segment % 2, segment // 2, -1))

    def complaint(self) -> str | None:
        """A warning that names the steps that did not match, if there are any."""
        tokens = self.tokens[self._calls.should_match[self.tokens]]
        lost = (self.donors[PATH, tokens] < 0) | (self.donors[LINE, tokens] < 0)
        step = self._step_of(tokens)
        odd = np.unique(step[lost | (self._differs[tokens] & (step >= 0))])
        if not len(odd):
            return None
        numbers = [str(number) for number in odd[odd >= 0]]
        parts = []
        if numbers:
            noun = "steps" if len(numbers) > 1 else "step"
            more = f" and {len(numbers) - _STEPS_NAMED:,} more" if len(numbers) > _STEPS_NAMED else ""
            parts.append(f"{noun} {', '.join(numbers[:_STEPS_NAMED])}{more}")
        if odd[0] < 0:
            parts.append("what ran outside the steps")
        return (
            f"{' and '.join(parts)} did not match the marked step, from which modules and lines are borrowed; "
            f"{lost.sum():,} of {np.isin(step, odd).sum():,} calls there lack one or both. "
            "With pyprof.init() in the script, every step is marked"
        )
