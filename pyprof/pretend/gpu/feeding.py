"""Notes what the script feeds its models, from which the samples and tokens of a step are counted."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import Embedding, Module

from pyprof.nvtx import private
from pyprof.nvtx.patching import CallDepth, Patches
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.tagging import tag_call, tag_what_optimizers_hold
from pyprof.pretend.protocol import Feed, Layout

# The names under which Transformers' models take their main input, whatever the order of the keywords.
_MAIN_INPUTS = (
    "input_ids",
    "inputs_embeds",
    "pixel_values",
    "input_features",
    "input_values",
    "decoder_input_ids",
)
_DEEPEST = 3  # Batches nest no deeper, and the limit also ends a search of cyclic containers.


class _Model(NamedTuple):
    number: int
    takes_time_first: bool  # some layer of it wants the batch in the second dimension


class _Feeding:
    def __init__(self) -> None:
        self._depth = CallDepth()
        self._models: dict[int, tuple[Callable[[], Module | None], _Model]] = {}
        self._count = 0
        self._awaits_embedding = False

    def watching(self, call: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(call)
        def watched(module: Module, /, *args: Any, **kwargs: Any) -> Any:
            if self._awaits_embedding and self._depth.calls and isinstance(module, Embedding) and args:
                self._embedded(args[0])
            if self._depth.calls or not self._note(module, args, kwargs):
                return call(module, *args, **kwargs)
            self._depth.calls += 1
            try:
                return call(module, *args, **kwargs)
            finally:
                self._depth.calls -= 1

        return watched

    def _note(self, module: Module, args: Any, kwargs: Any) -> bool:
        """Whether this is a model's call. Transforms have no parameters, and a backward pass may rerun a model."""
        if private.running_node() is not None or next(module.parameters(), None) is None:
            return False
        inputs = [(name, each) for name, each in _named_tensors((args, kwargs)) if each.dim()]
        if not inputs:  # They may be inside an object, so the calls of the module's parts are watched.
            return False
        named = dict(reversed(inputs))
        name, main = next(((name, named[name]) for name in _MAIN_INPUTS if name in named), inputs[0])
        model, shape = self._model(module), tuple(_own_part(main).shape)
        layout = "unclear" if args and _is_list_of_images(args[0]) else _layout(name, main, model)
        log.run.feeds.append(Feed(log.launches, model.number, shape, layout, torch.is_grad_enabled()))
        self._awaits_embedding = layout == "sequences"
        tag_call(module, [each for _, each in inputs])
        return True

    def _embedded(self, ids: Tensor) -> None:
        """A model that takes its targets from its input reads all tokens but the last."""
        feed = log.run.feeds[-1]
        if ids.dim() == 2 and ids.shape[0] == feed.shape[0]:
            self._awaits_embedding = False
            if ids.shape[1] == feed.shape[1] - 1:
                log.run.feeds[-1] = replace(feed, shape=tuple(ids.shape))

    def _model(self, module: Module) -> _Model:
        """Modules are told apart by identity, since one that is a dataclass has no hash."""
        reference, model = self._models.get(id(module), (lambda: None, None))
        if model is None or reference() is not module:
            self._count += 1
            time_first = any(vars(each).get("batch_first") is False for each in module.modules())
            model = _Model(self._count, time_first)
            self._models[id(module)] = weakref.ref(module), model
        return model


def _named_tensors(value: Any, name: Any = None, depth: int = _DEEPEST) -> Iterator[tuple[Any, Tensor]]:
    if isinstance(value, Tensor):
        if not value.is_nested:
            yield name, value
    elif depth >= 0 and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _named_tensors(item, key, depth - 1)
    elif depth >= 0 and isinstance(value, (list, tuple)):
        for item in value:
            yield from _named_tensors(item, None, depth - 1)


def _own_part(tensor: Tensor) -> Tensor:
    """A DTensor has the shape of the whole job's batch, and holds this rank's part of it."""
    if hasattr(type(tensor), "to_local"):
        names, _ = tensor.__tensor_flatten__()  # type: ignore[attr-defined]
        return getattr(tensor, names[0])
    return tensor


def _is_list_of_images(value: Any) -> bool:
    """Detectors take one tensor for each image, whose first dimension is the colours."""
    return isinstance(value, (list, tuple)) and all(
        isinstance(each, Tensor) and each.dim() == 3 and each.is_floating_point() for each in value
    )


def _layout(name: Any, tensor: Tensor, model: _Model) -> Layout:
    is_index = tensor.dtype in (torch.int32, torch.int64)
    if (is_index and tensor.dim() == 2) or (name == "inputs_embeds" and tensor.dim() == 3):
        return "tokens" if model.takes_time_first and name not in _MAIN_INPUTS else "sequences"
    if name == "input_ids" and tensor.dim() == 1:
        return "tokens"
    if (tensor.dim() == 1 and not is_index) or (tensor.dim() == 3 and model.takes_time_first):
        return "unclear"
    return "samples"


def watch_feeding(patches: Patches) -> None:
    patches.wrap(*private.MODULE_CALL_SLOT, _Feeding().watching)
    tag_what_optimizers_hold()
