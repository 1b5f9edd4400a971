"""A source file with parts replaced, which keeps the rest of the user's lines as they are."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple

from pyprof.model.patch_outcomes import Edit


class _Span(NamedTuple):
    start: int
    end: int
    text: str


class Text:
    """All positions are those of the file as it was. `node` is any node of its syntax tree."""

    def __init__(self, file: str, source: str) -> None:
        self.file, self.source = file, source.removesuffix("\n") + "\n"
        self._lines = self.source.split("\n")
        self._starts = [0, *accumulate(len(line) + 1 for line in self._lines)]
        self._spans: list[_Span] = []

    def line(self, number: int) -> str:
        return self._lines[number - 1] if 0 < number <= len(self._lines) else ""

    def line_start(self, number: int) -> int:
        return self._starts[number - 1]

    def line_end(self, number: int) -> int:
        return self._starts[number] - 1

    def _offset(self, number: int, column: int) -> int:
        """The syntax tree counts a line's bytes."""
        return self.line_start(number) + len(self.line(number).encode()[:column].decode())

    def start(self, node: Any) -> int:
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Any) -> int:
        return self._offset(node.end_lineno, node.end_col_offset)

    def indentation(self, node: Any) -> str:
        line = self.line(node.lineno)
        return line[: len(line) - len(line.lstrip())]

    def starts_its_line(self, node: Any) -> bool:
        return not self.source[self.line_start(node.lineno) : self.start(node)].strip()

    def ends_its_line(self, node: Any) -> bool:
        return self.source[self.end(node) : self.line_end(node.end_lineno)].strip()[:1] in ("", "#")

    def has_its_lines(self, node: Any) -> bool:
        return self.starts_its_line(node) and self.ends_its_line(node)

    def original(self, node: Any) -> str:
        return self.source[self.start(node) : self.end(node)]

    def current(self, node: Any) -> str:
        return self.between(self.start(node), self.end(node))

    def between(self, start: int, end: int) -> str:
        """That part of the file, with the replacements so far."""
        parts = []
        for span in sorted(self._within(start, end), key=lambda span: span[:2]):
            parts += [self.source[start : span.start], span.text]
            start = span.end
        return "".join([*parts, self.source[start:end]])

    def _within(self, start: int, end: int) -> list[_Span]:
        return [span for span in self._spans if start <= span.start and span.end <= end]

    def insert(self, at: int, text: str) -> None:
        self._spans.append(_Span(at, at, text))

    def replace(self, node: Any, text: str) -> None:
        self.replace_between(self.start(node), self.end(node), text)

    def replace_between(self, start: int, end: int, text: str) -> None:
        """It takes the place of earlier replacements in that part too."""
        inner = self._within(start, end)
        self._spans = [*(span for span in self._spans if span not in inner), _Span(start, end, text)]

    def edits(self) -> list[Edit]:
        ranges: list[list[int]] = []
        for span in sorted(self._spans):
            first, last = (bisect_right(self._starts, offset) for offset in span[:2])
            if ranges and first <= ranges[-1][1]:
                ranges[-1][1] = max(ranges[-1][1], last)
            else:
                ranges.append([first, last])
        parts = [(first, self.line_start(first), self.line_end(last)) for first, last in ranges]
        edits = (
            Edit(self.file, first, self.source[start:end], self.between(start, end))
            for first, start, end in parts
        )
        return [edit for edit in edits if edit.new != edit.old]
