"""The user's own formulas: `@pyprof.formula`, the files of `--formulas`, and entry points."""

import inspect
import operator
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from pyprof.model.errors import InputError
from pyprof.model.signature import Tensor, Unknown
from pyprof.prof.cost import Cost, NotRecorded, Unpriceable
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.tensors import size_of

ENTRY_POINT_GROUP = "pyprof.formulas"
_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class TensorArgument:
    """A tensor as a user's formula receives it."""

    shape: tuple[int, ...]
    dtype: str
    numel: int
    nbytes: int  # an expanded dimension counts once


@dataclass(frozen=True, slots=True)
class UserFormula:
    function: Callable[..., Any]
    category: str

    @property
    def place(self) -> str:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(self.function)

    @property
    def rule(self) -> str:
        return " ".join(f"{self.function.__doc__ or ''} (your formula, {self.place})".split())

    def apply(self, call: Call) -> Cost:
        args, kwargs = _arguments(call, self.function)
        try:
            with redirect_stdout(sys.stderr):
                result = self.function(*args, **kwargs)
        except Exception as error:
            place = _place_of(error, self.place.rpartition(":")[0]) or self.place
            raise Unpriceable(f"the formula at {place} raised {type(error).__name__}: {error}") from error
        if result is None:
            raise NotRecorded(f"the formula at {self.place} declined")
        try:
            flops, moved = (round(n) if isinstance(n, float) else operator.index(n) for n in result)
        except (TypeError, ValueError, OverflowError) as error:
            raise Unpriceable(f"the formula at {self.place} must return (flops, bytes)") from error
        return Cost(flops, moved)


UserFormulas: TypeAlias = Mapping[str, UserFormula]
_registered: dict[str, UserFormula] = {}


def formula(*ops: str, category: str = "other") -> Callable[[_Function], _Function]:
    """Price the named ops, such as `mylib::op`, with the decorated function.

    It receives the op's arguments: a tensor as an object with `shape`, `dtype`, `numel` and `nbytes`,
    a list as a tuple, and what was not recorded as None. It returns `(flops, bytes)`, or None to leave
    the call unpriced. It replaces any built-in formula, and owns all work launched beneath the op.
    """
    if not ops or not all(isinstance(op, str) and op for op in ops):
        raise TypeError('name the op, as in @pyprof.formula("mylib::op")')

    def register(function: _Function) -> _Function:
        for op in ops:
            name = op.partition(".")[0] if "::" in op else op  # traces do not say which overload ran
            _registered[name.removeprefix("aten::")] = UserFormula(function, category)
        return function

    return register


def load(files: tuple[str, ...]) -> UserFormulas:
    """All the user's formulas. Those in `files` override those of this process, which override entry points."""
    found = {**_installed(), **_registered}
    for file in files:
        if not Path(file).is_file():
            raise InputError(file, "no such file of formulas")
        found.update(_from_file(file, Path(file).resolve(), Path(file).stat().st_mtime_ns))
    return found


@cache
def _from_file(file: str, *version: object) -> UserFormulas:
    """Run the file. This is cached by its path and time, since modules that it imports register only once."""
    with _collecting(file) as defined:
        runpy.run_path(file, run_name="pyprof_formulas")
    if not defined:
        raise InputError(file, "defines no formula; decorate a function with @pyprof.formula(...)")
    return defined


@cache
def _installed() -> UserFormulas:
    from importlib.metadata import entry_points

    found: dict[str, UserFormula] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        with _collecting(f"entry point {entry.name} ({entry.value})") as defined:
            entry.load()
        found.update(defined)
    return found


@contextmanager
def _collecting(origin: str) -> Iterator[dict[str, UserFormula]]:
    """Collect the formulas that the block registers, apart from the global ones. An error names its line."""
    before = dict(_registered)
    defined: dict[str, UserFormula] = {}
    _registered.clear()
    try:
        with redirect_stdout(sys.stderr):
            yield defined
        defined.update(_registered)
    except SyntaxError as error:
        raise InputError(
            f"{error.filename or origin}:{error.lineno or 1}", f"SyntaxError: {error.msg}"
        ) from error
    except (Exception, SystemExit) as error:
        raise InputError(_place_of(error, origin) or origin, f"{type(error).__name__}: {error}") from error
    finally:
        _registered.clear()
        _registered.update(before)


def _place_of(error: BaseException, file: str) -> str | None:
    """The last line of `file` that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename == file] or [f for f in frames if f.name == "<module>"]
    return f"{own[-1].filename}:{own[-1].lineno}" if own else None


def _arguments(call: Call, function: Callable[..., Any]) -> tuple[list[Any], dict[str, Any]]:
    """Recorders differ in how many trailing defaults they write, so the function gets as many as it takes."""

    def convert(value: Any) -> Any:
        if isinstance(value, Tensor):
            return TensorArgument(value.shape, value.dtype or "", value.numel, size_of(value))
        if isinstance(value, tuple):
            return tuple(map(convert, value))
        return None if isinstance(value, Unknown) else value

    parameters = inspect.signature(function).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    by_name = {name for name, _ in call.signature.kwargs if name in call.arguments}
    args = [convert(value) for name, value in call.arguments.items() if name not in by_name]
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        args = args[: sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)]
    free = set(list(parameters)[len(args) :]) | {n for n, p in parameters.items() if p.kind == p.KEYWORD_ONLY}
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    return args, {name: convert(call.arguments[name]) for name in by_name if takes_any or name in free}
