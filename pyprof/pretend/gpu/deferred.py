"""Values that could be known, but are computed only if the script reads them, or a shape depends on them.

They are masks and indices too large to compute in passing, random masks, and all that follows from the routing of
experts. Each keeps its recipe. Equal recipes are one, so what every layer repeats is computed once.
"""

import ctypes
import re
import weakref
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor

from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import key_of, tensors_in
from pyprof.pretend.gpu.blocks import HOST, block_as_read, block_of, leave_out_of_the_log
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.results import mapped

# These bound the time and the memory that a recipe takes. The one-hot form of a large routing has a few 100 MB.
_MOST_INTEGER_BYTES, _MOST_FLOAT_BYTES, _MOST_COPIED_BYTES = 1 << 29, 1 << 25, 1 << 23
_MOST_KEPT_BYTES = 1 << 27
_MOST_STEPS = 50
_COSTLY = re.compile(
    r"mm|mv$|conv(olution)?$|convolution|attention|rnn|linalg|fft|dist|_foreach|_fused|_backward"
)
# Scripts make masks of these. Other random numbers stand for data or weights, of which nothing is known.
DRAWS_FOR_MASKS = ("aten::rand", "aten::rand_like", "aten::bernoulli", "aten::bernoulli_")
_seeds = count()
_empty = torch.empty  # as it is before `placement` wraps it


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "_Layout":
        return _Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()), tensor.dtype)

    def over(self, storage: torch.UntypedStorage) -> Tensor:
        return _empty(0, dtype=self.dtype, device=HOST).set_(storage, self.offset, self.shape, self.strides)


@dataclass(eq=False)
class Recipe:
    compute: Callable[[], list[torch.UntypedStorage]]  # gives the content of each of an op's outputs
    steps: int = 1  # of the longest chain of ops that leads to it
    assumption: str | None = None  # what the user is told if its values are used


@dataclass(frozen=True)
class _Operand:
    source: tuple[Recipe, int] | bytes
    layout: _Layout

    def storage(self) -> torch.UntypedStorage:
        if isinstance(self.source, tuple):
            return _computed(self.source[0])[self.source[1]]
        storage = torch.UntypedStorage(len(self.source))
        ctypes.memmove(storage.data_ptr(), self.source, len(self.source))
        return storage


_recipes: weakref.WeakValueDictionary[Any, Recipe] = weakref.WeakValueDictionary()
_kept: OrderedDict[Recipe, list[torch.UntypedStorage]] = OrderedDict()  # the least recently used first


def _computed(recipe: Recipe) -> list[torch.UntypedStorage]:
    if recipe in _kept:
        _kept.move_to_end(recipe)
        return _kept[recipe]
    storages = _kept[recipe] = recipe.compute()
    sizes = {each: sum(storage.nbytes() for storage in kept) for each, kept in _kept.items()}
    # The newest stays whatever its size, since a script reads a routing once for each expert.
    excess = sum(sizes.values()) - _MOST_KEPT_BYTES
    for each in sorted(list(sizes)[:-1], key=lambda each: sizes[each] < _MOST_COPIED_BYTES):
        if excess <= 0:
            break
        excess -= sizes[each]
        del _kept[each]
    return storages


def value_of(tensor: Tensor) -> Tensor | None:
    """A real tensor with its values, which must not be changed; or None if they can't be known."""
    block = block_as_read(tensor)
    if not block.is_made_up:
        return tensor
    if block.recipe is None:
        return None
    # A CPU may lack an op for this type, or an index may be out of range because of a value that was made up.
    with private.DisableTorchDispatch(), private.DisableTorchFunction(), suppress(RuntimeError, IndexError):
        storage = _Operand(block.recipe, _Layout.of(tensor)).storage()
        leave_out_of_the_log(storage)
        if assumption := block.recipe[0].assumption:
            log.note(assumption)
        return _Layout.of(tensor).over(storage)
    block.recipe = None
    return None


def are_small_enough(outputs: Sequence[Tensor]) -> bool:
    return all(
        tensor.untyped_storage().nbytes()
        <= (_MOST_FLOAT_BYTES if tensor.is_floating_point() else _MOST_INTEGER_BYTES)
        for tensor in outputs
    )


def assume(
    outputs: Sequence[Tensor], key: Any, values: Callable[[], Sequence[Tensor]], assumption: str
) -> None:
    """Say that `outputs` hold what `values` gives, which is the same for the same `key`."""
    layouts, sizes = _layouts_and_sizes(outputs)
    recipe = Recipe(lambda: _laid_out(values(), layouts, sizes), 1, assumption)
    set_recipe(_recipes.setdefault((key, layouts), recipe), outputs)


def recipe_for(
    func: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    outputs: Sequence[Tensor],
    written: Sequence[Tensor],
) -> Recipe | None:
    """How to compute an op that was not run. Each tensor that it reads must be real, or have a recipe."""
    name = func.name().partition(".")[0]
    if not name.startswith("aten::") or _COSTLY.search(name) or not are_small_enough(outputs):
        return None
    lends_shape = name.endswith("_like") or "::new_" in name
    tensors = tensors_in((*args, *kwargs.values()))
    operands = {id(tensor): _operand(tensor, lends_shape) for tensor in tensors}
    if None in operands.values():
        return None
    layouts, sizes = _layouts_and_sizes(outputs)
    key: tuple[Any, ...] = (
        func,
        key_of(args),
        tuple(kwargs),
        key_of(kwargs.values()),
        tuple(operands[id(each)] for each in tensors),
    )
    seed = next(_seeds) if name in DRAWS_FOR_MASKS else None
    key += (seed,)
    if recipe := _recipes.get(key):
        return recipe
    sources = [each.source[0] for each in operands.values() if each and isinstance(each.source, tuple)]
    steps = 1 + max((source.steps for source in sources), default=0)
    if steps > _MOST_STEPS:
        return None
    described = mapped((tuple(args), tuple(kwargs.values())), Tensor, lambda tensor: operands[id(tensor)])
    changed, names = [operands[id(tensor)] for tensor in written], tuple(kwargs)

    def compute() -> list[torch.UntypedStorage]:
        copies = {operand: operand.storage().clone() for operand in changed if operand}
        positional, named = mapped(
            described,
            _Operand,
            lambda each: each.layout.over(copies[each] if each in copies else each.storage()),
        )
        results = _run(func, positional, dict(zip(names, named, strict=True)), seed)
        return list(copies.values()) if changed else _laid_out(tensors_in((results,)), layouts, sizes)

    assumption = next(filter(None, (source.assumption for source in sources)), None)
    return _recipes.setdefault(key, Recipe(compute, steps, assumption))


def set_recipe(recipe: Recipe | None, outputs: Sequence[Tensor]) -> None:
    for index, tensor in enumerate(outputs):
        block_of(tensor).recipe = recipe and (recipe, index)


def _operand(tensor: Tensor, lends_shape: bool) -> _Operand | None:
    layout, block = _Layout.of(tensor), block_of(tensor)
    if lends_shape:
        return _Operand(
            bytes(tensor.element_size()), _Layout(layout.shape, (0,) * tensor.dim(), 0, layout.dtype)
        )
    if block.is_made_up:
        return block.recipe and _Operand(block.recipe, layout)
    storage = tensor.untyped_storage()
    if storage.nbytes() > _MOST_COPIED_BYTES:
        return None
    return _Operand(ctypes.string_at(storage.data_ptr(), storage.nbytes()), layout)


def _run(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], seed: int | None) -> Any:
    if seed is not None:  # It may be computed twice, and must leave the script's own draws alone.
        generator = kwargs.get("generator") or torch.default_generator
        state = generator.get_state()
        try:
            generator.manual_seed(seed)
            return func(*args, **kwargs)
        finally:
            generator.set_state(state)
    if func is private.aten("histc"):  # Only a GPU counts integers.
        args = (args[0].double(), *args[1:])
    return func(*args, **kwargs)


def _layouts_and_sizes(tensors: Sequence[Tensor]) -> tuple[tuple[_Layout, ...], tuple[int, ...]]:
    return tuple(map(_Layout.of, tensors)), tuple(tensor.untyped_storage().nbytes() for tensor in tensors)


def _laid_out(
    values: Sequence[Tensor], layouts: Sequence[_Layout], sizes: Sequence[int]
) -> list[torch.UntypedStorage]:
    """A CPU's kernel may order its result in memory otherwise than the script was told."""
    storages = []
    for value, layout, size in zip(values, layouts, sizes, strict=True):
        storage = value.untyped_storage()
        if _Layout.of(value) != layout or storage.nbytes() != size:
            storage = torch.UntypedStorage(size)
            private.aten("copy_")(layout.over(storage), value)
        storages.append(storage)
    return storages
