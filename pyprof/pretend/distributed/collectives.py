"""The collective ops. Each is logged on its group's stream, as NCCL would run it, and no data is sent.

Values that are really computed get the results that they would if every rank held the same ones.
"""

import sys
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, distributed

from pyprof.model.collectives import MESSAGE_SIZES, kind_in
from pyprof.model.signature import Signature
from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import Block, block_of, is_made_up, is_on_gpu
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.deferred import value_of
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.mode import NAMESPACE_HANDLERS, run_its_parts
from pyprof.pretend.gpu.streams import Stream, current_stream
from pyprof.pretend.protocol import UNKNOWN, Call, Collective, World

POINT_TO_POINT = (
    "this sends to or receives from one rank, as a pipeline's stages do. Such ranks do different work, so one "
    "can't stand for the others, and pipeline parallelism is not predicted"
)
# NCCL has no kernel of these kinds. Each moves what the other kind does, over the root's link.
_TIMED_AS = {"gather": "all_gather", "scatter": "reduce_scatter", "barrier": "all_reduce"}
_BARRIER_ELEMENTS = 1


class InFlight:
    """Work on another stream that writes some tensors. Whoever uses one of them next waits for it.

    Torch's C++ waits where we can't see it, but always before the results are used.
    """

    def __init__(self, stream: Stream, results: Iterable[Tensor], inputs: Iterable[Tensor] = ()) -> None:
        self._event = stream.record_event()
        self._waited: set[int] = {stream.stream_id}
        blocks = list(map(block_of, results))
        self._inputs = [each for each in inputs if block_of(each) not in blocks]  # NCCL keeps them alive.
        for block in blocks:
            block.pending = self

    def wait(self) -> None:
        if log.current.stream not in self._waited:
            self._waited.add(log.current.stream)
            self._event.wait()
            self._inputs = []


class Group(NamedTuple):
    size: int
    nodes: int
    backends: str  # as the script named them, such as `nccl` or `cpu:gloo,cuda:nccl`
    stream: Stream  # NCCL runs a group's collectives one after another, whichever streams they come from.
    facts: tuple[tuple[str, Any], ...]  # what a trace says of it


class Collectives:
    def __init__(self, world: World) -> None:
        self._world = world
        self._groups: weakref.WeakKeyDictionary[Any, Group] = weakref.WeakKeyDictionary()
        self._callback_stream = Stream.private()
        self._split_ways = 1  # among how many ranks one batch's products are split

    def take_over(self, patches: Patches) -> None:
        NAMESPACE_HANDLERS["c10d"] = self._run
        NAMESPACE_HANDLERS.update(dict.fromkeys((*private.FUNCTIONAL_NAMESPACES, "fsdp"), _run_parts))
        patches.replace(distributed.Work, "wait", _wait_for_work)
        patches.replace(distributed.Work, "is_completed", _wait_for_work)
        patches.wrap(*private.FUTURE_THEN_SLOT, self._on_the_callback_stream)

    def group_of(self, process_group: Any) -> Group:
        if process_group not in self._groups:
            ranks = distributed.get_process_group_ranks(process_group)
            nodes = len({rank // self._world.gpus_on_node for rank in ranks})
            facts = {
                "Group size": len(ranks),
                "Process Group Name": process_group.group_name,
                "Process Group Description": process_group.group_desc,
            }
            backends = str(distributed.get_backend(process_group))
            self._groups[process_group] = Group(
                len(ranks), nodes, backends, Stream.private(), (*facts.items(),)
            )
        return self._groups[process_group]

    def launch(self, op: str, kind: str, group: Group, elements: int, dtype: torch.dtype, waits: bool) -> int:
        """Log it on the group's stream, after all that the current stream has been given. Gives its site."""
        facts: dict[str, Any] = {"Collective name": kind, MESSAGE_SIZES[0]: elements, "dtype": str(dtype)}
        number = log.described_op(Signature(op, (), extra=(*facts.items(), *group.facts)))
        timed_as: Any = _TIMED_AS.get(kind, kind)
        is_chunked = kind in ("all_gather", "reduce_scatter") and group.nodes == 1 and _compiler_chunks()
        collective = Collective(timed_as, elements * dtype.itemsize, group.size, group.nodes, is_chunked)
        site = log.site(sys._getframe(1))
        group.stream.wait_stream(current_stream())
        with group.stream:
            log.launch(Call(number, True, waits=waits, collective=collective), site)
        return site

    def _run(self, func: Any, args: Any, kwargs: Any) -> Any:
        schema = private.schema_of(func)
        named = {each.name: each.default_value for each in schema.arguments}
        named |= dict(zip(named, args, strict=False)) | kwargs
        kind = kind_in(schema.name)
        if kind in ("send", "recv"):
            log.refuse(POINT_TO_POINT)
        if kind is None or not schema.returns:
            return None
        group = self.group_of(distributed.ProcessGroup.unbox(named["process_group"]))
        results = _tensors_in(args[0]) if kind != "barrier" else []
        inputs = results if isinstance(args[1], torch.ScriptObject) else _tensors_in(args[1])
        with private.DisableTorchFunction():
            for tensor in (*inputs, *results):
                _wait_for(block_of(tensor))
            if group.size > 1:
                self._communicate(schema.name, kind, group, inputs, results, named.get("async_op", True))
            recorder.touched([*inputs, *results])
            _give_values(kind, named, group.size, inputs, results)
        future: Any = torch.futures.Future()
        future.set_result(results)
        work = private.boxed_work_of(future)
        return (args[0], work) if len(schema.returns) > 1 else work

    def _communicate(
        self, op: str, kind: str, group: Group, inputs: list[Tensor], results: list[Tensor], is_async: bool
    ) -> None:
        # What torch's C++ makes for NCCL seems to be on the host, so only the back end can tell.
        only_nccl = "nccl" in group.backends and "gloo" not in group.backends
        is_waiting_for_gpus = kind == "barrier" and group.backends != "gloo"
        on_gpu = only_nccl or is_waiting_for_gpus or any(map(is_on_gpu, (*inputs, *results)))
        if log.run.uses_gpu and not on_gpu:
            log.note("Collectives on the CPU's tensors are taken to cost no time.")
            return
        if group.backends == "gloo":
            log.note(
                "Gloo's collectives are timed as NCCL's. With Gloo they pass through the host, far more slowly."
            )
        site = self.launch(op, kind, group, *_message(kind, group.size, inputs, results), kind == "barrier")
        for tensor in results if on_gpu else ():
            block = block_of(tensor)
            block.become(block.bytes, True, UNKNOWN, site)
        for tensor in (*inputs, *results):
            log.run.kinds.setdefault(block_of(tensor).number, "communication")
        in_flight = InFlight(group.stream, results, inputs)
        if not is_async:
            in_flight.wait()
        if kind in ("all_reduce", "reduce_scatter") and _is_activation(inputs[0], site):
            self._split_ways = max(self._split_ways, group.size)
            log.run.replicas = max(1, self._world.gpus // self._split_ways)

    def _on_the_callback_stream(self, then: Callable[..., Any]) -> Callable[..., Any]:
        """What a hook does after its collective runs on another stream, so the backward pass does not wait."""

        def then_on_stream(future: Any, callback: Callable[[Any], Any]) -> Any:
            if not (future.done() and any(block_of(each).pending for each in _tensors_in(future.value()))):
                return then(future, callback)

            def called(done: Any) -> Any:
                with self._callback_stream:
                    for tensor in _tensors_in(done.value()):
                        _wait_for(block_of(tensor))
                    result = callback(done)
                InFlight(self._callback_stream, _tensors_in(result))
                return result

            return then(future, called)

        return then_on_stream


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in _tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def _wait_for(block: Block) -> None:
    if block.pending:
        block.pending.wait()


def _wait_for_work(work: Any, timeout: Any = None) -> bool:
    for tensor in _tensors_in(work.get_future().value()):
        _wait_for(block_of(tensor))
    return True


def _run_parts(func: Any, args: Any, kwargs: Any) -> Any:
    """A functional collective, or one of FSDP's copies, is made of other ops. Those are the ones to log."""
    if private.schema_of(func).name.endswith("::wait_tensor"):
        _wait_for(block_of(args[0]))
    return run_its_parts(func, args, kwargs)


def _message(kind: str, ranks: int, inputs: list[Tensor], results: list[Tensor]) -> tuple[int, torch.dtype]:
    """The elements and type of the larger buffer. Only the root of a gather or a scatter has that one."""
    if kind == "barrier":
        return _BARRIER_ELEMENTS, torch.float32
    sent, received = (sum(tensor.nbytes for tensor in tensors) for tensors in (inputs, results))
    size = {"gather": sent * ranks, "scatter": received * ranks}.get(kind, max(sent, received))
    dtypes = {tensor.dtype for tensor in (*inputs, *results)}
    dtype = dtypes.pop() if len(dtypes) == 1 else torch.uint8
    return size // dtype.itemsize, dtype


def _compiler_chunks() -> bool:
    return recorder.is_on and private.chunks_collectives() and recorder.region() is not None


def _is_activation(tensor: Tensor, site: int) -> bool:
    """Ranks that sum a matrix inside a module's forward pass are sharing one batch's products."""
    place = log.run.sites[site]
    return place.phase == "forward" and place.path is not None and tensor.dim() > 1 and is_made_up(tensor)


def _give_values(
    kind: str, named: dict[str, Any], ranks: int, inputs: list[Tensor], results: list[Tensor]
) -> None:
    """The ops in here run below the mode, so they are not logged."""
    is_from_another = kind in ("broadcast", "scatter") and named["root_rank"] != 0
    if not (is_from_another or any(map(is_made_up, results))):  # such as the counts of a routing
        inputs = [each if (value := value_of(each)) is None else value for each in inputs]
    if is_from_another or any(map(is_made_up, (*inputs, *results))):
        for tensor in results:
            block_of(tensor).make_up()
        return
    if kind in ("all_gather", "gather"):
        for place, result in enumerate(results):
            _fill(result, inputs[place % len(inputs)].flatten())
    elif kind in ("scatter", "reduce_scatter", "all_to_all"):
        each = len(inputs) // len(results)
        for place, result in enumerate(results):
            source = inputs[0 if kind == "all_to_all" else place * each].flatten()
            _fill(result, _first_share(source, named, ranks) if len(inputs) == 1 else source)
    if "reduce_op" in named and private.is_sum(named["reduce_op"]):
        for result in results:
            if result.dtype is not torch.bool:
                result.mul_(ranks)


def _first_share(source: Tensor, named: dict[str, Any], ranks: int) -> Tensor:
    """What every rank sends to the first."""
    splits = named.get("input_split_sizes") or [1] * ranks
    return source[: len(source) * splits[0] // max(sum(splits), 1)]


def _fill(result: Tensor, source: Tensor) -> None:
    """With the source, as many times over as it takes."""
    if source.numel():
        repeats = -(-result.numel() // source.numel())
        result.copy_(source.repeat(repeats)[: result.numel()].view(result.shape))
