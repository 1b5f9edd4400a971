"""How far a script has come in its loops, read from their source and their variables.

Memory that grows steadily can then be carried forward to the end of the loop in which it grows.
"""

import ast
import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import CodeType, FrameType
from typing import Any, NamedTuple

from pyprof.nvtx.markers.places import is_user_code, locals_of
from pyprof.pretend.protocol import Loop

_PLAIN_NODES = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp, ast.UnaryOp, ast.Call)
_PLAIN_CALLS = frozenset({"len", "range", "min", "max", "int", "size"})
_TRAINING_NAMES = frozenset({"optim", "Trainer"})


class Position(NamedTuple):
    done: float
    total: float


@dataclass
class _Watched:
    """A loop since it was first seen, with how many launches had come when it was at each position."""

    running_since: int
    first: tuple[int, Position]
    last: tuple[int, Position]


class Loops:
    def __init__(self) -> None:
        self._watched: dict[tuple[CodeType, int], _Watched] = {}

    def look(self, frame: FrameType, launches: int) -> None:
        """A loop that has gone, or gone backwards, has ended."""
        before, self._watched = self._watched, {}
        for each in _user_frames(frame):
            for loop in _loops_around(each):
                key = each.f_code, loop.lineno
                if (position := _position(loop, each)) is None:
                    continue
                now, watched = (launches, position), before.get(key)
                if watched is None or position.done < watched.last[1].done:
                    watched = _Watched(launches, now, now)
                elif position.done > watched.last[1].done:
                    watched.last = now
                self._watched[key] = watched

    def unfinished(self, launches: int) -> list[Loop]:
        loops = []
        for (code, line), watched in self._watched.items():
            (then, first), (lately, last) = watched.first, watched.last
            if last.done > first.done:
                pace = (lately - then) / (last.done - first.done)
                left = max(0, round((last.total - last.done) * pace) - (launches - lately))
                loops.append(Loop(f"{code.co_filename}:{line}", watched.running_since, left))
        return loops


def mentions_training(frame: FrameType) -> bool:
    """Whether the script's own running files name an optimizer, which it may have yet to make."""
    files = {each.f_code.co_filename for each in _user_frames(frame)}
    for file in (file for file in files if "-packages" not in file):
        for node in ast.walk(_source_of(file)):
            for name in (getattr(node, field, None) for field in ("id", "attr", "module")):
                if isinstance(name, str) and not _TRAINING_NAMES.isdisjoint(name.split(".")):
                    return True
    return False


def _user_frames(frame: FrameType | None) -> list[FrameType]:
    """Outermost first."""
    frames = []
    while frame:
        if is_user_code(frame):
            frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


@cache
def _source_of(file: str) -> ast.AST:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # It has changed since it was loaded.
        return ast.Module([], [])


@cache
def _loops_in(file: str) -> list[ast.For | ast.While]:
    loops = (node for node in ast.walk(_source_of(file)) if isinstance(node, (ast.For, ast.While)))
    return [loop for loop in loops if isinstance(loop, ast.While) or _keeps_its_counter(loop)]


def _keeps_its_counter(loop: ast.For) -> bool:
    """Nested loops often share one name, such as `_`."""
    counter = loop.target.elts[0] if isinstance(loop.target, ast.Tuple) else loop.target
    inside = (node for statement in loop.body for node in ast.walk(statement))
    assigned = {node.id for node in inside if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return isinstance(counter, ast.Name) and counter.id not in assigned


def _loops_around(frame: FrameType) -> Iterator[ast.For | ast.While]:
    """Outermost first."""
    for loop in _loops_in(frame.f_code.co_filename):
        if frame.f_code.co_firstlineno <= loop.lineno <= (frame.f_lineno or 0) <= (loop.end_lineno or 0):
            yield loop


def _position(loop: ast.For | ast.While, frame: FrameType) -> Position | None:
    """None unless the loop counts towards a number that can be read without running the script's code."""
    names = frame.f_globals | locals_of(frame)
    try:
        if isinstance(loop, ast.For):
            return _position_of_for(loop.target, loop.iter, names)
        if frame.f_globals.get("__name__") == "transformers.generation.utils":
            return Position(names["input_ids"].shape[-1], int(names["stopping_criteria"].max_length))
        return _position_of_while(loop.test, names)
    except Exception:  # The script's variables can hold anything.
        return None


def _position_of_for(target: ast.expr, items: ast.expr, names: Mapping[str, Any]) -> Position | None:
    sequence: Any
    match items, target:
        case ast.Call(func=called, args=[inner, *_]), _ if _name_of(called) in ("tqdm", "track"):
            return _position_of_for(target, inner, names)
        case ast.Call(func=called, args=arguments), _ if _name_of(called) == "trange":
            sequence = range(*(_value(each, names) for each in arguments))
        case ast.Call(func=ast.Name(id="enumerate"), args=[inner, *_]), ast.Tuple(elts=[counter, _]):
            return Position(_value(counter, names), len(_value(inner, names)))
        case _:
            sequence = _value(items, names)
    sequence = vars(sequence).get("iterable") if type(sequence).__name__.startswith("tqdm") else sequence
    item = _value(target, names)
    if isinstance(sequence, range) and type(item) is int:
        return Position(sequence.index(item), len(sequence))
    return None


def _position_of_while(test: ast.expr, names: Mapping[str, Any]) -> Position | None:
    match test:
        case ast.Compare(left=counter, ops=[ast.Lt() | ast.LtE()], comparators=[limit]):
            done, total = _value(counter, names), _value(limit, names)
            return Position(done, total) if type(done) is int and type(total) is int else None
        case ast.BoolOp(op=ast.And(), values=parts):
            return next(filter(None, (_position_of_while(part, names) for part in parts)), None)
    return None


def _name_of(called: ast.expr) -> str | None:
    return getattr(called, "id", None) or getattr(called, "attr", None)


def _value(expression: ast.expr, names: Mapping[str, Any]) -> Any:
    return eval(_compiled(expression), dict(names))


@cache
def _compiled(expression: ast.expr) -> CodeType:
    """Only variables, arithmetic and sizes: anything else could change the script's state."""
    for node in ast.walk(expression):
        is_plain = isinstance(node, _PLAIN_NODES) or not isinstance(node, ast.expr)
        if not is_plain or (isinstance(node, ast.Call) and _name_of(node.func) not in _PLAIN_CALLS):
            raise ValueError("not a plain expression")
    return compile(ast.unparse(expression), "<loop>", "eval")
