"""Prices one op call. A formula that fails leaves only that call unpriced."""

import re
from dataclasses import dataclass, replace

from pyprof.model.dispatch import OUTCOME, RAISED, SPARSE
from pyprof.model.signature import Signature, Tensor
from pyprof.prof.cost import AnotherOp, Cost, NeedsConfig, NotRecorded, Part, SizeIsData, Unpriceable
from pyprof.prof.formulas import formula_for, onednn, sparse
from pyprof.prof.kernels.names import describe
from pyprof.prof.kernels.roles import multipliers
from pyprof.prof.ops.binding import bind, op_name
from pyprof.prof.ops.call import Call, Context
from pyprof.prof.ops.from_forward import deduced_call, rebuild
from pyprof.prof.ops.missing_dtypes import fill_dtypes, follow_autocast
from pyprof.prof.ops.recorders import recorder_of
from pyprof.prof.ops.schemas import overloads
from pyprof.prof.ops.tensors import operands_text
from pyprof.prof.user_formulas import UserFormulas

# A formula raises one of these when its arguments have a form that it does not expect.
_ARGUMENT_ERRORS = (ArithmeticError, LookupError, StopIteration, TypeError, ValueError)
_LARGEST_COUNT = 2**62  # FLOPs and bytes must fit in a 64-bit column.
_MOST_BYTES = 2**45  # No machine holds so much, so the op raised, or its tensors had no storage.
# The position of each product's left operand among its tensor arguments.
_FIRST_FACTOR = {"mm": 0, "bmm": 0, "dot": 0, "convolution": 0, "addmm": 1, "baddbmm": 1, "addmv": 1, "mv": 0}
_TAKES_SPARSE = ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "matmul", "add", "sub", "mul", "div")
_SPARSE_KERNEL = re.compile("cusparse|rocsparse|csrmm|csrmv|coomm", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Priced:
    """A call with its cost, in which `params`, `category` and `rule` are set."""

    call: Call
    cost: Cost


@dataclass(frozen=True, slots=True)
class Failure:
    reason: str  # as in the `unpriced` column
    cause: str
    worth_a_warning: bool = False

    @property
    def is_final(self) -> bool:
        """Whether enclosing ops must not price this work either, because their figure would be wrong."""
        return self.reason in ("data-dependent", "not-run")


_NO_FORMULA = Failure("no-formula", "there is no formula for this op")
_RAISED = Failure("not-run", "the op raised an exception")
_MISFIT = Failure(
    "bad-arguments", "its arguments don't have the form that the op takes", worth_a_warning=True
)


def evaluate(signature: Signature, context: Context, user: UserFormulas) -> Priced | Failure:
    try:
        return _evaluate(signature, context, user)
    except AnotherOp:
        return _NO_FORMULA
    except NotRecorded as error:
        return Failure(_why_missing(signature, error), str(error), worth_a_warning=bool(signature.args))
    except Unpriceable as error:
        return Failure("bad-arguments", str(error), worth_a_warning=True)
    except _ARGUMENT_ERRORS:
        return _MISFIT


def _why_missing(signature: Signature, error: NotRecorded) -> str:
    if isinstance(error, SizeIsData):
        return "data-dependent"
    if isinstance(error, NeedsConfig):
        return "no-config"
    if not signature.args:
        return "no-arguments"
    markers_show_more = overloads(op_name(signature)) and not recorder_of(signature).hides_little
    return "few-arguments" if markers_show_more else "bad-arguments"


def _evaluate(signature: Signature, context: Context, user: UserFormulas) -> Priced | Failure:
    name = op_name(signature)
    if signature.fact(OUTCOME) == RAISED:
        return _RAISED
    if name in user:
        call = fill_dtypes(bind(signature, context))
        return _completed(call, user[name].apply(call), user[name].category, user[name].rule)
    if recorder_of(signature).primitives:
        cost = onednn.cost(signature)
        return _NO_FORMULA if cost is None else _completed(bind(signature), cost, "other", "")
    formula = formula_for(name)
    if formula is None or (formula.category == "view" and context.kernels):
        return _NO_FORMULA
    # A view needs no arguments, and a collective may find its sizes in an enclosing call, and the backward of an
    # autograd Function in its forward.
    if formula.category in ("view", "communication") or name.endswith("Backward"):
        return price_call(bind(signature, context) if signature.args else Call(name, {}, signature, context))
    if signature.args is None and context.forward:
        return _from_forward(name, context)
    call = fill_dtypes(bind(signature, context))
    if call.unsized and (cost := sparse.product(call)):
        return _completed(call, cost, "sparse", " ".join((sparse.product.__doc__ or "").split()))
    if call.unsized:
        raise SizeIsData(f"`{call.unsized}` is a sparse or nested tensor, whose size the trace lacks")
    if _has_sparse_operand(call, formula.category):
        raise SizeIsData("an operand is sparse, and the trace doesn't say how many elements it stores")
    if call.recorder.python_level and formula.category in ("gemm", "conv"):
        follow_autocast(call)
    if _mixes_types(call):
        return Failure("not-run", "torch refuses to multiply operands of two types", worth_a_warning=True)
    priced = price_call(call)
    if priced.cost.bytes > _MOST_BYTES:
        return Failure("not-run", "its tensors would fit in no memory", worth_a_warning=True)
    return priced


def _mixes_types(call: Call) -> bool:
    """Whether a product's operands differ in dtype. If it launched a kernel, autocast made them agree."""
    if call.context.kernels or call.recorder.python_level or call.stem not in _FIRST_FACTOR:
        return False
    return len({tensor.dtype for tensor in call.inputs[_FIRST_FACTOR[call.stem] :][:2]}) > 1


def _has_sparse_operand(call: Call, category: str) -> bool:
    """Torch's ranges show a sparse tensor as a dense one, so look at the inner ops, kernels and strides."""
    if call.signature.fact(OUTCOME) == SPARSE or call.name.startswith("_sparse"):
        return True
    if category == "gemm" and any(map(_SPARSE_KERNEL.search, call.context.kernels)):
        return True
    shaped = [value for value in call.arguments.values() if isinstance(value, Tensor) and value.shape]
    mixed = len({tensor.strides is None for tensor in shaped}) == 2
    return mixed and call.stem in _TAKES_SPARSE and call.recorder.sparse_lacks_strides


def price_call(call: Call) -> Priced:
    """Apply the built-in formula. Whatever it raises is passed on."""
    formula = formula_for(call.name)
    if formula is None:
        raise NotRecorded("no arguments were recorded")
    return _completed(call, formula.function(call), formula.category, formula.rule)


def _completed(call: Call, cost: Cost, category: str, rule: str) -> Priced:
    if not (0 <= cost.flops < _LARGEST_COUNT and 0 <= cost.bytes < _LARGEST_COUNT):
        raise Unpriceable("its cost would be negative, or too large to store")
    first = next(iter((*call.inputs, *cost.outputs)), None)
    params = cost.params or operands_text(call.inputs or list(cost.outputs)) or None
    dtype = cost.dtype or (first.dtype if first else None)
    category, rule = cost.category or category, cost.rule or rule
    return Priced(call, replace(cost, params=params, dtype=dtype, category=category, rule=rule))


def _from_forward(name: str, context: Context) -> Priced:
    """Price a backward op from its forward op, because old traces have arguments only for the latter."""
    recorded = next((op for op in context.forward if op.args is not None), None)
    forward = evaluate(recorded, Context(usual_dtype=context.usual_dtype), {}) if recorded else None
    if not isinstance(forward, Priced) or not forward.cost.outputs:
        raise NotRecorded("no arguments were recorded, here or for the forward op")
    formula = formula_for(name)
    multiplied = forward.cost.category == "gemm" or "_cell" in forward.call.name
    if multiplied and formula and formula.category == "gemm":
        return _product_gradient(name, forward, context)
    return price_call(rebuild(name, forward.call, forward.cost.outputs[0], context))


def _product_gradient(name: str, forward: Priced, context: Context) -> Priced:
    """Either gradient of a product is a product of the same three matrices, in another order."""
    cost, call = forward.cost, deduced_call(name, forward.call.arguments, forward.call, context)
    products = 2 if "_cell" in forward.call.name else 1
    if products > 1:
        call.note("which of the cell's two products this is the gradient of is unknown; their mean is used")
    flops = (cost.flops - sum(part.flops for part in cost.parts)) // products
    moved = (cost.bytes - sum(part.bytes for part in cost.parts)) // products
    # PyProf's records merge two consecutive calls of one op, so two product kernels mean both gradients.
    if len(multipliers([describe(kernel) for kernel in context.kernels])) > 1:
        parts = (Part("dgrad", flops, moved), Part("wgrad", flops, moved))
        total = Cost(2 * flops, 2 * moved, parts=parts, params=cost.params, dtype=cost.dtype)
    else:
        total = Cost(flops, moved, params=cost.params, dtype=cost.dtype)
    return _completed(
        call, total, "gemm", "Each gradient of a product costs what the product did: 2·B·M·N·K."
    )
