"""Reads the printed graph that Inductor keeps, in its cache too: each ATen op, under the line that it came from."""

import linecache
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

_SOURCE = re.compile(r"\s*# File: (.+):(\d+) in \S+, code: (.*)")
_ASSIGNMENT = re.compile(r"\s*(\w+)(?:: \"[^\"]*\")? = ([^;]*)")
_OP = re.compile(r"torch\.ops\.\w+\.(\w+)")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*(?![\w.(])")
# These hand a tensor on, so a parameter is still that parameter after them.
_PASSES_ON = frozenset(
    (
        *("view", "_unsafe_view", "reshape", "permute", "t", "transpose", "expand", "unsqueeze", "squeeze"),
        *("slice", "select", "alias", "detach", "convert_element_type", "getitem"),
    )
)


class Node(NamedTuple):
    place: int  # in the graph's order
    op: str
    operands: tuple[str, ...]
    line: str | None


class Graph:
    """`outputs` are names, in the order in which the compiled function returns them."""

    def __init__(self, text: str, is_users: Callable[[str], bool]) -> None:
        self.outputs: list[str] = []
        self._nodes: dict[str, Node] = {}
        line_of, line = cache(_line_today), None
        for row in text.splitlines():
            if source := _SOURCE.match(row):
                line = line_of(source[1], int(source[2]), source[3].strip()) if is_users(source[1]) else None
            elif "# No stacktrace" in row:
                line = None
            elif row.lstrip().startswith("return"):
                self.outputs = re.findall(r"\w+", row)[1:]
                break  # Any graphs after this one are the bodies of its higher-order ops.
            elif assignment := _ASSIGNMENT.match(row):
                op = _OP.match(assignment[2])
                operands = tuple(_NAME.findall(assignment[2]))
                self._nodes[assignment[1]] = Node(
                    len(self._nodes), op[1] if op else "getitem", operands, line
                )
        self.working = [node for node in self._nodes.values() if node.op not in _PASSES_ON]
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in self.working:
            for name in node.operands:
                self._readers[self._root(name)].append(node)

    def readers_of(self, name: str) -> list[Node]:
        """The ops that compute with an input."""
        return self._readers.get(name, [])

    def makers_of(self, output: int) -> Iterator[Node]:
        """The op that computed the output at this place, unless it is an input or None."""
        if output < len(self.outputs) and (node := self._nodes.get(self._root(self.outputs[output]))):
            yield node

    def _root(self, name: str) -> str:
        while (node := self._nodes.get(name)) and node.op in _PASSES_ON and node.operands:
            name = node.operands[0]
        return name


def _line_today(file: str, number: int, code: str) -> str | None:
    """A cached graph can be older than an edit of the file, so look for the nearest line that has its code."""
    numbers = [place for place, text in enumerate(linecache.getlines(file), 1) if text.strip() == code]
    return f"{file}:{min(numbers, key=lambda place: abs(place - number))}" if code and numbers else None
