"""Naming an engine op's arguments. They move between releases, so a call must fit a listed form exactly."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, wraps

from pyprof.model.signature import Tensor, Unknown, Value
from pyprof.prof.cost import Cost, NotRecorded, Unpriceable
from pyprof.prof.datafiles import load_data
from pyprof.prof.formulas.registry import Function, prices
from pyprof.prof.ops.call import Call, tensors_in
from pyprof.prof.ops.tensors import size_of

_FAMILIES = load_data("formulas/engines/ops.yaml", dict[str, dict[str, str]])
_LISTED = {
    op: (family, forms)
    for family, ops in _FAMILIES.items()
    for names, forms in ops.items()
    for op in names.split()
}
# Names that vary with the call's place in the source, or with how the library was built, and how they are listed.
_VARYING = (
    (re.compile(r"(sglang_profiler::\w+)_\d+"), r"\1"),
    (
        re.compile(r"(?:flashinfer_kernels|norm|rope|sampling|cascade|page|\w+_and_mul)::(\w+)"),
        r"flashinfer::\1",
    ),
    (re.compile(r"sageattention\w*::qk_int8_sv_\w+"), "sageattention::qk_int8_sv"),
)
_WORD = re.compile(r"(\w+)(\?)?(!)?(?::(\w))?")
_SCALARS: dict[str, tuple[type, ...]] = {"i": (int,), "b": (bool,), "d": (int, str)}
_REWRITTEN = " (written)"
_FURTHER = "further "


def _listed_name(op: str) -> str:
    listed = (match.expand(name) for pattern, name in _VARYING if (match := pattern.fullmatch(op)))
    return next(listed, op.removesuffix("_"))


@lru_cache(maxsize=4096)
def family_of(op: str) -> str | None:
    return _LISTED.get(_listed_name(op), (None,))[0]


def listed_under(*families: str) -> list[str]:
    return [op for op, (family, _) in _LISTED.items() if family in families]


def engine_formula(category: str, one_type: bool = False) -> Callable[[Function], Function]:
    """Register a formula for the ops that are listed under its name. It raises Unpriceable if sizes don't fit.

    Unless all operands are of `one_type`, their dtypes must have been recorded.
    """

    def register(function: Function) -> Function:
        @wraps(function)
        def formula(call: Call) -> Cost:
            untyped = any(tensor.dtype is None for tensor in tensors_in(call.signature.args or ()))
            if not call.arguments:
                raise NotRecorded("no arguments were recorded")
            if untyped and (not one_type or "quant" in call.name):
                raise NotRecorded("its operands' types were not recorded, and engines mix them")
            return _by_first_fit(function, call)

        prices(category, covers=lambda op: family_of(op) == function.__name__)(formula)
        return function

    return register


def _by_first_fit(function: Function, call: Call) -> Cost:
    values, failure = list(call.arguments.values()), None
    for form in _LISTED[_listed_name(call.name)][1].split("|"):
        if (named := _named(form.split(), values)) is None:
            continue
        attempt = replace(call, arguments=named, notes=list(call.notes), doubts=list(call.doubts))
        try:
            cost = function(attempt)
        except NotRecorded:
            raise
        except Unpriceable as error:
            failure = failure or error
            continue
        call.notes, call.doubts = attempt.notes, attempt.doubts
        call.arguments = {name: value for name, value in named.items() if not name.endswith(_REWRITTEN)}
        return cost
    raise failure or Unpriceable("its arguments are not those of any release that pyprof knows")


def _named(words: list[str], values: list[Value]) -> dict[str, Value] | None:
    """The values by name, or None if they don't fit the form. Those that no formula needs are named by position."""
    reads_on = words[-1] == "..."
    if reads_on:
        words = words[:-1]
    named: dict[str, Value] = {}
    for place, word in enumerate(words):
        value = values[place] if place < len(values) else None  # our markers leave defaults out
        name, optional, rewritten, kind = _WORD.findall(word)[0]
        if value == Unknown("other"):  # how torch.profiler writes None
            fits = bool(optional) or word == "_"
        elif kind:
            fits = value is None or isinstance(value, Unknown) or type(value) in _SCALARS[kind]
        else:
            fits = (
                word == "_"
                or isinstance(value, Tensor)
                or (bool(optional) and value in (None, Unknown("any")))
            )
        if not fits:
            return None
        if place < len(values):
            named[str(place) if name == "_" else name] = value
        if rewritten:
            named[name + _REWRITTEN] = value
    prefix = _FURTHER if reads_on else ""
    return named | {f"{prefix}{place}": values[place] for place in range(len(words), len(values))}


def operand_bytes(call: Call, *but: str) -> int:
    """Each named tensor once, or twice if it is updated in place."""
    counted = (value for name, value in call.arguments.items() if not name.isdigit() and name not in but)
    return size_of(*tensors_in(counted))


def in_place(call: Call, name: str) -> bool:
    return name + _REWRITTEN in call.arguments


def further_tensors(call: Call) -> list[Tensor]:
    return list(tensors_in(value for name, value in call.arguments.items() if name.startswith(_FURTHER)))


def require(fits: object, what: str) -> None:
    if not fits:
        raise Unpriceable(f"{what}, so its arguments may be those of another release")
