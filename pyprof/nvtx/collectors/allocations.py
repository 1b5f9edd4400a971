"""Records allocations. torch.profiler notes each one, and our marks say which kind of tensor it holds."""

import gc
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, wraps
from pathlib import Path
from typing import Any

from torch.compiler import is_dynamo_compiling
from torch.optim.optimizer import register_optimizer_step_post_hook

from pyprof.model.marker import Note
from pyprof.model.tensor_marks import LEAF, SAVED, TensorMark
from pyprof.nvtx import private
from pyprof.nvtx.collectors import tensor_kinds
from pyprof.nvtx.collectors.tensor_kinds import Found
from pyprof.nvtx.collectors.torch_profiler import TorchCollector
from pyprof.nvtx.collectors.torch_sessions import HostSession
from pyprof.nvtx.markers.ranges import listeners, write_note
from pyprof.nvtx.own_faults import FirstFault
from pyprof.nvtx.patching import CallDepth, Patches
from pyprof.nvtx.private import never_compiled, not_compiled_itself

_BLOCKS_IN_A_MARK = 200  # A mark is a range's name, and this keeps it to a few kilobytes.


class MemoryCollector(TorchCollector):
    sees_all_threads = False  # A profiler that records all threads is told of no allocations.

    def __init__(self, output: Path, rank_and_size: tuple[int, int] | None) -> None:
        super().__init__(output, rank_and_size, profile_memory=True)
        self._marks: _Marks | None = None
        self._has_begun = False

    def begin(self) -> None:
        self._has_begun = True
        if not (self._marks or isinstance(self._session, HostSession)):  # A host session sees no allocations.
            self._marks = _Marks()

    def save_piece(self, open_step: int | None, publish: bool) -> None:
        was_collecting = gc.isenabled()
        gc.disable()  # Memory that it freed between two pieces would have no event.
        try:
            super().save_piece(open_step, publish)
        finally:
            if was_collecting:
                gc.enable()
        if self._has_begun:
            self.begin()

    def stop(self, open_step: int | None, publish: bool) -> None:
        if self._marks:
            self._marks.close()
        elif self._session:
            write_note(Note("asleep"))
        super().stop(open_step, publish)


class _Marks:
    """Writes the kinds of the tensors round each model call, backward pass and optimizer step."""

    def __init__(self) -> None:
        self._patches, self._depth = Patches(), CallDepth()
        self._is_open, self._fault = True, FirstFault()
        self._held: dict[int, weakref.ref[Any]] = {}
        private.watch_saved_tensor_hooks(self._patches.wrap)
        self._mark(tensor_kinds.census, "held")
        self._patches.wrap(*private.MODULE_CALL_SLOT, self._watching_model)
        self._patches.wrap(*private.RUN_BACKWARD_SLOT, self._watching_backward)
        self._patches.callback(register_optimizer_step_post_hook(self._optimizer_stepped).remove)

    def close(self) -> None:
        self._mark(tensor_kinds.census)
        self._is_open = False
        self._held.clear()
        self._patches.close()

    def _watching_model(self, call: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(call)
        @not_compiled_itself
        def watched(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or self._depth.calls or private.running_node() is not None:
                return call(module, *args, **kwargs)
            self._mark(_as_list, "tag", tensor_kinds.of_module_call, module, (args, kwargs))
            first_node = private.next_sequence_number()
            self._depth.calls += 1
            try:
                result = call(module, *args, **kwargs)
            except RuntimeError as error:
                # The activations so far are freed with the traceback, so look now.
                if "memory" in str(error):
                    self._mark(tensor_kinds.census)
                raise
            finally:
                self._depth.calls -= 1
            self._mark(_as_list, "tag", tensor_kinds.of_graph, result, SAVED, first_node)
            return result

        return watched

    def _watching_backward(self, run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        @not_compiled_itself
        def watched(outputs: Any, /, *args: Any, **kwargs: Any) -> Any:
            leaves: list[Any] = []
            self._mark(_before_backward, "tag", outputs, leaves)
            result = None
            try:
                result = run(outputs, *args, **kwargs)
                return result
            finally:
                self._mark(_after_backward, "tag", result, leaves)

        return watched

    @not_compiled_itself
    def _optimizer_stepped(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if not is_dynamo_compiling():
            self._mark(_as_list, "tag", tensor_kinds.of_optimizer, optimizer)

    @never_compiled
    def _mark(self, find: Callable[..., Iterable[Found]], action: str = "tag", *args: Any) -> None:
        """Write a mark for each tensor that `find` returns. A fault of ours loses only the marks."""
        if not (self._is_open and listeners.torch):
            return
        try:
            with private.DisableTorchFunction(), private.DisableTorchDispatch():
                for found in find(*args):
                    for kind, values in found.items():
                        self._write(action, kind, values)
        except Exception as error:
            self._fault.report("some tensors' kinds were not recorded", error)

    def _write(self, action: str, kind: str, values: list[Any]) -> None:
        by_device: dict[int | None, dict[int, int]] = defaultdict(dict)
        for storage in tensor_kinds.storages_of(values):
            if size := storage.nbytes():
                device, address = storage.device.index if storage.is_cuda else None, storage.data_ptr()
                by_device[device][address] = size
                # The host's allocator reports no free of what it has not seen allocated.
                if action == "held" and device is None and address not in self._held:
                    self._held[address] = weakref.ref(storage, partial(_freed, address, size))
        for device, sizes in by_device.items():
            blocks = list(sizes.items())
            for start in range(0, len(blocks), _BLOCKS_IN_A_MARK):
                _emit(TensorMark(action, kind, device, blocks[start : start + _BLOCKS_IN_A_MARK]))


def _as_list(find: Callable[..., Found], *args: Any) -> list[Found]:
    return [find(*args)]


def _before_backward(outputs: Any, leaves: list[Any]) -> list[Found]:
    found = tensor_kinds.of_graph(outputs, "activation")
    leaves += [*found["parameter"], *found[LEAF]]
    return [found]


def _after_backward(result: Any, leaves: list[Any]) -> list[Found]:
    return [{"gradient": [result, *tensor_kinds.gradients_of(leaves)]}]


@never_compiled
def _freed(address: int, size: int, storage: object) -> None:
    if listeners.torch:
        _emit(TensorMark("free", "unknown", None, [(address, size)]))


def _emit(mark: TensorMark) -> None:
    with private.FastRange(mark.encode()):
        pass
