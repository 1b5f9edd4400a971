"""Matching recorded arguments with the overload of the op's schema that fits them best."""

from collections.abc import Iterator
from dataclasses import replace

from pyprof.model.dispatch import last_copies
from pyprof.model.signature import Named, Signature, Tensor, Unknown, Value
from pyprof.prof.cost import NotRecorded, Unpriceable
from pyprof.prof.ops.call import MISFIT, Call, Context, tensors_in
from pyprof.prof.ops.python_level import from_python
from pyprof.prof.ops.recorders import Recorder, recorder_of
from pyprof.prof.ops.schemas import Overload, Parameter, overloads, usual_name

_ACCEPTS: dict[str, tuple[type, ...]] = {
    "T": (Tensor,),
    "T[]": (tuple,),
    "i": (int,),
    "n": (int, float),
    "b": (bool,),
    "s": (str,),
    "d": (int, str),
    "i[]": (tuple, int),
    "n[]": (tuple, int, float),
}
_HINTS = {"scalar": ("i", "n", "b", "d", "o"), "list": ("i[]", "n[]", "T[]", "o"), "tensors": ("T[]",)}
# Penalties for the ways in which arguments can fail to fit an overload. The lowest total wins, and they are so
# far apart that one grave fault outweighs any likely number of slight ones.
_WRONG = 1000  # The value is of a kind that the parameter cannot take.
_ABSENT = 30  # A required argument is missing, or a value is left over.
_CONVERTED = 5  # A number stands where a tensor or a bool is expected.
_DEFAULT_UNRECORDED = 3  # An optional argument is missing, though this recorder writes them all.
_SPARE_TENSOR = 2  # A tensor is left over, and is probably `out=`.
_UNUSUAL = 1  # The value is possible there, but rare.
_ALONE = Context()
_MAIN_OPERANDS = ("self", "other", "mat2", "src", "query", "qkv")


def op_name(signature: Signature) -> str:
    """The ATen name without `aten::`; any other op keeps its namespace."""
    if recorder_of(signature).python_level:
        return from_python(signature)[0].op
    return signature.op.removeprefix("aten::")


def bind(signature: Signature, context: Context = _ALONE) -> Call:
    """Name the arguments. Those of an op without a schema are named by position: `0`, `1`..."""
    schema = name = op_name(signature)
    recorder = recorder_of(signature)
    if recorder.python_level:
        signature, schema = from_python(signature)
    elif recorder.primitives:
        schema = ""
    if signature.args is None and not signature.extra:
        raise NotRecorded("no arguments were recorded")
    args = signature.args or ()
    if any(size < 0 for tensor in tensors_in(args) for size in tensor.shape):
        raise Unpriceable("a tensor has a negative size")
    called_again = context.enclosing and context.enclosing[0].op == signature.op
    candidates = [
        (*_match(overload, values, signature.kwargs, recorder), overload, values)
        for form in (last_copies(args) if called_again else [args])
        for overload in overloads(schema)
        for values in _groupings(overload, form, recorder)
    ]
    if not candidates:
        by_place = {str(place): arg for place, arg in enumerate(args)}
        return Call(name, by_place | dict(signature.kwargs), signature, context)
    _, arguments, outs, overload, values = min(candidates, key=lambda candidate: candidate[0])
    given = zip(overload, values, strict=False)
    unsized = next((each.name for each, value in given if _hides_size(each, value, recorder)), None)
    return Call(name, arguments, signature, context, outs, unsized)


def bind_all(signatures: tuple[Signature, ...]) -> Iterator[Call]:
    """Bind each call, skipping those without usable arguments."""
    for signature in signatures:
        try:
            yield bind(signature)
        except Unpriceable:
            continue


def as_signature(call: Call) -> Signature:
    """The call as priced: its ATen name, and every argument in schema order."""
    if call.recorder.primitives:
        return call.signature
    op = call.name if ":" in call.name or not overloads(call.name) else f"aten::{call.name}"
    args = tuple(Unknown() if value == MISFIT else value for value in call.arguments.values())
    return replace(call.signature, op=op, args=args, kwargs=(), source="marker")


def _hides_size(parameter: Parameter, value: Value, recorder: Recorder) -> bool:
    if recorder.hides_little:
        items = value if isinstance(value, tuple) else (value,)
        # Kind `n` counts too, because a value that was not recorded also fits an op's scalar overload.
        return parameter.kind in ("T", "T[]", "n") and Unknown("any") in items
    required = parameter.kind == "T" and parameter.name in _MAIN_OPERANDS and not parameter.optional
    return recorder.nested_is_none and required and value == Unknown("other")


def _groupings(
    overload: Overload, args: tuple[Value, ...], recorder: Recorder
) -> Iterator[tuple[Value, ...]]:
    """The ways to gather arguments that the recorder flattened back into lists."""
    lists = [place for place, parameter in enumerate(overload) if parameter.kind == "T[]"]
    if recorder.flattens_lists and recorder.every_argument and lists:
        for outs in (0, 1):
            for filled in (lists, lists[:-1], lists[:-2] + lists[-1:]):  # optimizers pass an empty list
                length, odd = divmod(len(args) - outs - len(overload) + len(lists), len(filled) or 1)
                if filled and length > 0 and not odd:
                    values = _gather(args, {place: length if place in filled else 0 for place in lists})
                    # An op's first two lists run side by side, tensor for tensor.
                    if len(lists) == 1 or lists[1] != lists[0] + 1 or values[lists[0]] == values[lists[1]]:
                        yield values
    elif recorder.flattens_lists and lists:
        run = next((n for n, arg in enumerate(args[lists[0] :]) if not isinstance(arg, Tensor)), None)
        length = (len(args) - lists[0] if run is None else run) // len(lists)
        if length > 0:
            yield _gather(args, dict.fromkeys(lists, length))
    elif recorder.python_level:
        positional = [parameter for parameter in overload if not parameter.keyword_only]
        last = len(positional) - 1
        if positional and positional[last].kind == "i[]" and all(type(arg) is int for arg in args[last:]):
            yield (*args[:last], args[last:]) if args[last:] else args  # `x.repeat(2, 3)`
    yield args


def _gather(args: tuple[Value, ...], lengths: dict[int, int]) -> tuple[Value, ...]:
    values = list(args)
    for place, length in lengths.items():
        values[place : place + length] = [tuple(values[place : place + length])]
    return tuple(values)


def _match(
    overload: Overload, args: tuple[Value, ...], kwargs: Named, recorder: Recorder
) -> tuple[int, dict[str, Value], tuple[Tensor, ...]]:
    """Return the penalty for how badly the arguments fit, their values by name, and the `out=` tensors."""
    complete = recorder.every_argument
    keywords = {usual_name(name): value for name, value in kwargs}
    places = len(overload) if complete else sum(not parameter.keyword_only for parameter in overload)
    valueless = not recorder.values or (complete and Unknown("scalar") in args)
    penalty, shifted = 0, False
    arguments: dict[str, Value] = {}
    for place, parameter in enumerate(overload):
        if place < min(places, len(args)):
            value = args[place]
        elif parameter.name in keywords:
            value = keywords.pop(parameter.name)
        else:
            arguments[parameter.name] = parameter.default
            if parameter.required:
                penalty += _ABSENT
            elif complete:
                penalty += _DEFAULT_UNRECORDED
            continue
        misfit = _misfit(parameter, value)
        # A misfit means that another torch release wrote the trace, so later values may have moved too.
        shifted = shifted or misfit == _WRONG
        doubted = misfit == _WRONG or (shifted and not parameter.kind.startswith("T"))
        arguments[parameter.name] = MISFIT if doubted else _settle(parameter, value, recorder, valueless)
        penalty += misfit
    spare = [*args[places:], *keywords.values()]
    penalty += sum(_SPARE_TENSOR if isinstance(value, Tensor) else _ABSENT for value in spare)
    if recorder.python_level:
        spare = [keywords.get("out")]
    return penalty, arguments, tuple(value for value in spare if isinstance(value, Tensor))


def _misfit(parameter: Parameter, value: Value) -> int:
    kind = parameter.kind
    if isinstance(value, Unknown):
        if value.hint in _HINTS and kind not in _HINTS[value.hint]:
            return _CONVERTED if (kind, value.hint) == ("T", "scalar") else _WRONG
        return _UNUSUAL if kind in ("T", "T[]") and not parameter.optional else 0
    if value is None:
        return 0 if parameter.optional or kind in ("T", "o") else _ABSENT  # an undefined tensor is None
    if kind == "o":
        return _WRONG if isinstance(value, Tensor) else 0
    if isinstance(value, tuple) and value and kind.endswith("[]"):
        holds_tensors = any(isinstance(item, Tensor | tuple) for item in value)
        holds_numbers = any(isinstance(item, int | float) for item in value)
        is_wrong = (holds_numbers and not holds_tensors) if kind == "T[]" else holds_tensors
        return _WRONG if is_wrong else 0
    if isinstance(value, _ACCEPTS[kind]):
        return _UNUSUAL if isinstance(value, bool) and kind != "b" else 0
    converts = isinstance(value, int | float) and (kind == "T" or (kind == "b" and value in (0, 1)))
    return _CONVERTED if converts else _WRONG


def _settle(parameter: Parameter, value: Value, recorder: Recorder, valueless: bool) -> Value:
    """Replace an unrecorded value where its parameter leaves only one possibility, such as None."""
    if not isinstance(value, Unknown):
        return value
    if recorder.hides_little:
        return value
    if parameter.kind == "T" and value.hint in ("any", "other"):
        return None if parameter.optional or value.hint == "other" else Tensor(())
    # Releases that record no values also write a list of integers as they write None.
    could_be_hidden = parameter.kind == "s" or (valueless and parameter.kind.endswith("[]"))
    return None if parameter.optional and value.hint == "other" and not could_be_hidden else value
