"""Finds what encloses a moment besides ops: layers, the user's ranges, modules, call stacks and phases."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.large.windows import windows
from pyprof.model.marker import DEF_MARK
from pyprof.model.tables import TEXT, Schema, rows_at
from pyprof.parse.arrays import list_cell
from pyprof.parse.dialects.labels import Label
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Points, Track

Stack = Sequence[Label]


class Scopes:
    """Each kind of scope has its own track, so that the distinct stacks of one don't multiply those of the others."""

    def __init__(self, host: HostRanges) -> None:
        self._labels = host.labels
        modules = host.track(lambda label: label.path or label.instance)
        self._questions: list[tuple[Track, Schema, Callable[[Stack], tuple[Any, ...]]]] = [
            (host.track(lambda label: label.layer is not None), {"layer": TEXT}, _layers),
            (host.track(lambda label: label.user), {"ranges": TEXT}, _user_ranges),
            (host.track(lambda label: label.phase), {"phase": TEXT}, _phase),
            (modules, {"path": TEXT, "module": TEXT}, partial(_path, _parents(modules, host.labels))),
            (
                host.track(lambda label: label.stack or label.frame),
                {"trace": TEXT, "line": TEXT, "line_is_def": pl.Boolean},
                _call_stack,
            ),
        ]

    @property
    def named(self) -> list[Track]:
        """The ranges that the user named: layers, and the rest."""
        return [track for track, _, _ in self._questions[:2]]

    def at(self, points: Points, only_named: bool = False) -> pl.DataFrame:
        columns = []
        for track, schema, answer in self._questions[: 2 if only_named else None]:
            numbered_stacks, numbers = track.stacks(points)
            stacks = [[self._labels[number] for number in stack] for stack in numbered_stacks]
            distinct = pl.DataFrame([answer(stack) for stack in stacks], dict(schema), orient="row")
            columns += rows_at(distinct, numbers).get_columns()
        return pl.DataFrame(columns)


def _parents(modules: Track, labels: Sequence[Label]) -> dict[str, list[str]]:
    """Each module's parents, which are missing when it is recomputed on the backward thread."""
    parents: dict[str, list[str]] = {}
    if not any(label.instance for label in labels):
        return parents
    for window in windows(len(modules)):
        stacks, _ = modules.stacks(modules.starts(np.arange(window.start, window.stop)))
        for stack in stacks:
            instances = _instances([labels[number] for number in stack])
            for depth, instance in enumerate(instances):
                if depth > len(parents.get(instance, ())):
                    parents[instance] = instances[:depth]
    return parents


def _path(outer_path: dict[str, list[str]], stack: Stack) -> tuple[str | None, str | None]:
    if marked := next((label for label in reversed(stack) if label.path), None):
        return marked.path, marked.module
    if instances := _instances(stack):
        return ".".join([*outer_path.get(instances[0], ()), *instances]), stack[-1].module
    return None, None


def _instances(stack: Stack) -> list[str]:
    return list(dict.fromkeys(label.instance for label in stack if label.instance))


def _layers(stack: Stack) -> tuple[str | None]:
    return (list_cell([label.layer or "" for label in stack]),)


def _user_ranges(stack: Stack) -> tuple[str | None]:
    return (list_cell([label.name for label in stack]),)


def _phase(stack: Stack) -> tuple[str | None]:
    return (stack[-1].phase if stack else None,)


def _call_stack(stack: Stack) -> tuple[str | None, str | None, bool | None]:
    """The stack, the line, and whether that is a `def`. A recorded stack has calling lines, so it is preferred."""
    if recorded := next((label.stack for label in reversed(stack) if label.stack), None):
        return list_cell(recorded), recorded[-1].removesuffix(DEF_MARK), recorded[-1].endswith(DEF_MARK)
    frames = [label.frame for label in stack if label.frame]
    return (list_cell(frames), frames[-1], True) if frames else (None, None, None)
