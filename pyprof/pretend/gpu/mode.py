"""The dispatch mode that logs each op, and gives it results with no memory in place of running it.

Small tensors that owe nothing to weights or random data are really computed: masks, positions, labels
and step counters steer real programs.
"""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers import redispatch
from pyprof.nvtx.markers.arguments import tensors_in
from pyprof.pretend.gpu import deferred, routing, sparse
from pyprof.pretend.gpu.blocks import (
    HOST,
    block_as_read,
    block_of,
    has_block,
    hollow_storage,
    is_gpu,
    is_made_up,
    stand_in_for,
)
from pyprof.pretend.gpu.compiled.lowering import Applied
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.gpu_ops import GPU_CHOICES, may_use_tf32
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.results import Result, mapped, results_of
from pyprof.pretend.gpu.workspaces import workspaces
from pyprof.pretend.protocol import Call

_MOST_REAL_FLOAT_BYTES = 1 << 18
_MOST_REAL_INTEGER_BYTES = 1 << 23
_UNDECLARED_VIEWS = ("aten::_unsafe_view", "aten::unsafe_split", "aten::unsafe_split_with_sizes")
_empty = torch.empty  # as it is before `placement` wraps it
_MASKS = (torch.bool, torch.uint8)
_INDEXING = ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_")
_DEPENDS_ON_VALUES = (
    "the shape that {} gives depends on values, and a run with shapes only has none; "
    "use a fixed shape here (such as with torch.where), or record a real run and predict from its trace"
)


@dataclass(frozen=True, slots=True, eq=False)
class _Op:
    name: str
    is_bookkeeping: bool
    is_composite: bool
    is_view: bool
    is_random: bool
    is_elementwise: bool
    is_logic: bool  # it combines flags, which may be kept as numbers
    shape_needs_values: bool
    written: tuple[tuple[int, str], ...]  # the position and name of each argument that it changes
    only_writes: bool
    lends_shape: bool  # its tensor gives the result a shape and nothing else
    does_no_work: bool
    ignores_floats: bool  # no float among its arguments sets a shape


@cache
def _describe(func: Any) -> _Op:
    schema, tags = private.schema_of(func), func.tags
    name = schema.name
    is_bookkeeping = redispatch.is_bookkeeping(func)
    written = tuple(
        (position, argument.name)
        for position, argument in enumerate(schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    )
    if name == "aten::_amp_foreach_non_finite_check_and_unscale_":
        written = written[:1]  # It finds no infinity, or GradScaler would skip every step.
    reshapes_in_place = torch.Tag.inplace_view in tags and "resize" not in name
    return _Op(
        name,
        is_bookkeeping,
        not is_bookkeeping and redispatch.is_composite(func) and name != "aten::_fused_rms_norm",
        func.is_view or reshapes_in_place or name in _UNDECLARED_VIEWS or name == "aten::set_",
        torch.Tag.nondeterministic_seeded in tags,
        torch.Tag.pointwise in tags or name in ("aten::all", "aten::any", "aten::_to_copy"),
        name.startswith("aten::bitwise_") or func.name() in ("aten::max", "aten::min"),
        torch.Tag.dynamic_output_shape in tags,
        written,
        bool(written) and not schema.returns,
        name.endswith("_like") or "::new_" in name,
        "empty" in name or "resize" in name,
        torch.Tag.pointwise in tags or name.startswith(("aten::_foreach_", "aten::_fused_", "aten::fill")),
    )


class Transfer(threading.local):
    """All tensors are on the CPU for torch, so `Tensor.to` and `Tensor.copy_` say here what they mean."""

    to_gpu: bool | None = None
    waits = True


transfer = Transfer()
# These take over all ops of a namespace, such as the collectives. Each is given the op, its args and its kwargs.
NAMESPACE_HANDLERS: dict[str, Callable[[Any, Any, Any], Any]] = {}


class ShapesMode(private.ObservingMode):
    supports_higher_order_operators = False

    @staticmethod
    def shortcut(func: Any, args: Any, kwargs: Any) -> Any:
        """May be replaced, to run some ops of a tensor subclass more quickly than the subclass would."""
        return NotImplemented

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, op = kwargs or {}, _describe(func)
        # DTensor finds its shapes with fake tensors, which are no work for a GPU.
        if op.is_bookkeeping or (private.mode_count() and private.is_faking()):
            return func(*args, **kwargs)
        if types and any(map(private.has_own_dispatch, types)):
            return self.shortcut(func, args, kwargs)
        if handler := NAMESPACE_HANDLERS.get(func.namespace):
            return handler(func, args, kwargs)
        if func in GPU_CHOICES:  # Autograd takes these apart before they come here, except in inference mode.
            with self:
                return GPU_CHOICES[func](*args, **kwargs)
        if op.name in _INDEXING and _needs_positions(op, args):
            with self:
                return func(args[0], _as_positions(args[1]), *args[2:], **kwargs)
        if op.is_composite:
            return redispatch.run_parts(self, func, args, kwargs)
        with private.DisableTorchFunction():
            if op.is_view:
                log.claim_nodes(sys._getframe(1))
                return func(*args, **kwargs)
            return _call(func, op, args, kwargs, log.site(sys._getframe(1)))


def _call(func: Any, op: _Op, args: Sequence[Any], kwargs: dict[str, Any], site: int) -> Any:
    tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
    are_all_plain = all(map(has_block, tensors))
    is_sparse = not are_all_plain and any(tensor.layout is not torch.strided for tensor in tensors)
    if is_sparse or sparse.makes_one(op.name, args):
        if (result := sparse.run_sparse(MODE, func, args, kwargs)) is NotImplemented:
            log.refuse(f"{op.name} works on a sparse or nested tensor, whose size depends on values")
        return result
    device = kwargs.get("device")
    asks_for_gpu = device is not None and device.type == "cuda"
    if asks_for_gpu:
        kwargs["device"], log.run.uses_gpu = HOST, is_gpu(device)
    if kwargs.get("pin_memory"):
        kwargs["pin_memory"] = False
    if not are_all_plain or (device is not None and device.type == "meta"):
        if not op.lends_shape or device is None or device.type == "meta":
            return func(*args, **kwargs)
        tensors = []  # They only lend their shape.
    if kwargs.get("layout") not in (None, torch.strided):
        log.refuse(f"{op.name} makes a sparse tensor, whose size depends on values")
    if op.name in ("aten::_local_scalar_dense", "aten::equal", "aten::allclose"):
        return _read(func, op, args, kwargs, tensors)

    reads_gpu, is_known, is_knowable = False, True, True
    for tensor in tensors:
        block = block_as_read(tensor)
        if block.pending and not op.lends_shape:
            block.pending.wait()
        reads_gpu |= block.on_gpu
        is_known &= op.lends_shape or not block.is_made_up
        is_knowable &= op.lends_shape or not block.is_made_up or block.recipe is not None
    # A backward formula makes its zeros on "the same device", which is the CPU for all that torch knows.
    on_gpu = asks_for_gpu or reads_gpu or (not tensors and private.running_node() is not None)
    on_gpu = on_gpu if transfer.to_gpu is None else transfer.to_gpu
    written = tensors_in(
        [args[place] if place < len(args) else kwargs.get(name) for place, name in op.written]
    )
    number = log.op(op.name, args, kwargs, op.ignores_floats)
    depends_on_values = op.shape_needs_values and op.name != "aten::index" and not kwargs.get("output_size")
    if depends_on_values and not is_known:
        args, is_known = _with_values(args)
    expected = _expected(func, op, number, args, kwargs, written, is_known, depends_on_values)
    is_real, call = False, None
    if recorder.is_on:
        recorder.begin_op()
    if is_known and expected.is_worth_computing:
        with suppress(NotImplementedError):  # Only a GPU has this op.
            result, is_real = func(*args, **kwargs), True
            for tensor in tensors_in((result,)):
                block_of(tensor, on_gpu, number, site)
    if not is_real:
        result = _hollow(expected.results, tensors, on_gpu, number, site)
        _choose_stand_in(result, func, op, args, kwargs)
        _defer(func, op, args, kwargs, written or tensors_in((result,)), written, is_knowable, site)
    for tensor in written:
        block = block_of(tensor)
        block.is_made_up |= not is_real
        block.become(tensor.untyped_storage().nbytes(), on_gpu, number, site)

    outputs = tensors_in((result, *written))
    if transfer.to_gpu is not None and op.name in ("aten::_to_copy", "aten::copy_"):
        call = log.copy(outputs[0], "HtoD" if on_gpu else "DtoH", transfer.waits)
    elif not op.does_no_work and any(map(torch.Tensor.numel, outputs)):
        is_host_work = is_real and not on_gpu
        if not is_host_work or any(tensor.dim() for tensor in (*tensors, *outputs)):
            call = Call(number, on_gpu, may_use_tf32(op.name), waits=depends_on_values)
            workspace = workspaces.for_op(op.name, args, site) if on_gpu else None
            log.launch(call, site, is_host_work)
            del workspace
    if recorder.is_on:
        reads = [] if op.lends_shape else tensors
        distinct = list({id(tensor): tensor for tensor in outputs}.values())
        applied = Applied(op.name, op.is_elementwise, op.is_random, args, reads, result, distinct)
        recorder.saw(applied, written, call, site)
    return result


def _read(func: Any, op: _Op, args: Any, kwargs: Any, tensors: list[torch.Tensor]) -> Any:
    recorder.read_by_the_host(tensors)
    if pending := block_of(tensors[0]).pending:
        pending.wait()
    if block_of(tensors[0]).on_gpu:
        log.copy(tensors[0].as_strided((), ()), "DtoH", True, "aten::_local_scalar_dense")
    known_args, is_known = _with_values(args)
    if is_known:
        return func(*known_args, **kwargs)
    if len(tensors) > 1:
        log.made_up("branch")
        return tensors[0].shape == tensors[1].shape
    value = func(stand_in_for(tensors[0]))
    log.made_up("branch" if isinstance(value, bool) else "count" if isinstance(value, int) else "value")
    return value


def _masks_in(indices: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
    return [index for index in indices if index is not None and index.dtype in _MASKS]


def _needs_positions(op: _Op, args: Sequence[Any]) -> bool:
    """A GPU first turns a mask into the positions that it picks, unless it only fills them with one number."""
    masks = _masks_in(args[1])
    if not (masks and all(map(has_block, masks))) or (op.name != "aten::index" and args[2].numel() == 1):
        return False
    with private.DisableTorchFunction():
        is_known = _with_values(masks)[1]
    if not is_known and op.name == "aten::index":
        log.refuse(_DEPENDS_ON_VALUES.format("indexing with a mask"))
    return is_known and all(mask.dim() for mask in masks)


def _as_positions(indices: Sequence[Any]) -> list[torch.Tensor | None]:
    parts = (index.nonzero().unbind(1) if _masks_in([index]) else [index] for index in indices)
    return [index for part in parts for index in part]


def _with_values(args: Sequence[Any]) -> tuple[Sequence[Any], bool]:
    """The arguments with real values in each tensor that can have them, and whether all can."""
    values = {id(tensor): deferred.value_of(tensor) for tensor in tensors_in(args)}
    known = {key: value for key, value in values.items() if value is not None}
    return mapped(tuple(args), torch.Tensor, lambda each: known.get(id(each), each)), len(known) == len(
        values
    )


def _defer(
    func: Any,
    op: _Op,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    outputs: list[torch.Tensor],
    written: list[torch.Tensor],
    is_knowable: bool,
    site: int,
) -> None:
    """Note how the outputs of an op that was not run could still be computed."""
    is_data = op.is_random and op.name not in deferred.DRAWS_FOR_MASKS
    if is_knowable and not (is_data or op.does_no_work):
        deferred.set_recipe(deferred.recipe_for(func, args, kwargs, outputs, written), outputs)
    elif written:
        deferred.set_recipe(None, written)
    elif op.name in routing.CHOOSERS and log.run.sites[site].path is not None:
        routing.route_evenly(op.name, args, kwargs.get("dim"), outputs)
    elif "grouped_mm" in op.name:
        log.note(routing.ASSUMPTION)


class _Expected(NamedTuple):
    results: Any  # what the op returns, with a Result for each tensor
    is_worth_computing: bool  # if its inputs are known


# Working these out takes most of an op's time, so a step that repeats an earlier one finds them here.
_expectations: dict[tuple[_Op, int, torch.dtype], _Expected] = {}


def _expected(
    func: Any,
    op: _Op,
    number: int,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    written: list[torch.Tensor],
    is_known: bool,
    depends_on_values: bool,
) -> _Expected:
    """`number` is the log's for this op with these arguments."""
    key = op, number, torch.get_default_dtype()
    if expected := _expectations.get(key):
        return expected
    if op.only_writes:
        expected = _Expected(None, all(_is_small(each.dtype, each.nbytes) for each in written))
    elif is_known and depends_on_values:
        expected = _Expected(None, True)
    else:
        results = _shapes(func, op, args, kwargs, is_known)
        flat: list[Result] = []
        mapped(results, Result, flat.append)
        # Random floats stand for data, of which nothing is known. A single one is a coin that the script tosses.
        is_data = op.is_random and any(
            each.dtype.is_floating_point and each.bytes > each.dtype.itemsize for each in flat
        )
        expected = _Expected(results, not is_data and all(_is_small(each.dtype, each.bytes) for each in flat))
    if not depends_on_values and (op.only_writes or expected.results is not None):
        _expectations[key] = expected
    return expected


def _hollow(results: Any, tensors: list[torch.Tensor], on_gpu: bool, op: int, site: int) -> Any:
    def hollow(result: Result) -> torch.Tensor:
        if result.argument is None:
            tensor = _empty(0, dtype=result.dtype, device=HOST)
        elif (tensor := tensors[result.argument]).shape == result.shape:
            return tensor
        return tensor.set_(hollow_storage(result.bytes, on_gpu, op, site), 0, result.shape, result.strides)

    return mapped(results, Result, hollow)


def _choose_stand_in(made: Any, func: Any, op: _Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
    if isinstance(made, torch.Tensor) and (op.is_logic or (op.is_elementwise and made.dtype is torch.bool)):
        block_of(made).stand_in = _truth(func, args, kwargs)
    elif op.name == "aten::isin":  # No made-up token ends a text.
        block_of(made).stand_in = False
    elif op.name == "aten::copy_" and transfer.to_gpu is not None:
        block_of(made).stand_in = block_of(args[1]).stand_in


def _is_small(dtype: torch.dtype, size: int) -> bool:
    return size <= (_MOST_REAL_FLOAT_BYTES if dtype.is_floating_point else _MOST_REAL_INTEGER_BYTES)


def _shapes(func: Any, op: _Op, args: Sequence[Any], kwargs: Mapping[str, Any], is_known: bool) -> Any:
    if op.name == "aten::masked_select" and not is_made_up(args[1]):
        source, mask = torch.broadcast_tensors(*args)
        return results_of(private.aten("index.Tensor"), (source, _as_positions([mask])), {})
    try:
        return results_of(func, args, kwargs)
    except Exception as error:
        if op.shape_needs_values:
            log.refuse(_DEPENDS_ON_VALUES.format(op.name.removeprefix("aten::")))
        if not (isinstance(error, NotImplementedError) or "fake impl" in str(error)):
            raise
        if not is_known:
            advice = "" if func.namespace == "aten" else "; give it one with torch.library.register_fake"
            log.refuse(f"torch has no rule for the shapes that {op.name} gives{advice}")
    return None


def _truth(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """The test's answer for the stand-ins, so that a made-up loss is finite, and is no NaN."""

    def one_element(tensor: torch.Tensor) -> torch.Tensor:
        source = stand_in_for(tensor) if is_made_up(tensor) else tensor
        return source.as_strided((1,) * tensor.dim(), (0,) * tensor.dim()).clone()

    try:
        return bool(func(*mapped(tuple(args), torch.Tensor, one_element), **kwargs))
    except RuntimeError:  # It has no elements, or a type that the CPU can't compare.
        return False


def run_its_parts(func: Any, args: Any, kwargs: Any) -> Any:
    """Run an op that is written in other ops, so that those are the ones in the log."""
    private.push_mode(MODE)
    try:
        return func.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **kwargs)
    finally:
        private.pop_mode()


MODE = ShapesMode()
NAMESPACE_HANDLERS["transformers"] = run_its_parts  # Its ops only hide loops over experts from the compiler.
