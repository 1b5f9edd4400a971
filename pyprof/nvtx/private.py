"""Every private name of torch that pyprof uses, with its substitute in the releases that lack it.

No other module uses one, so this is the file to check against a new release of torch.
"""

import ctypes
import math
import multiprocessing
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch import _C, _ops
from torch._C import _autograd, _profiler
from torch._C._dynamo import eval_frame
from torch.compiler import is_dynamo_compiling
from torch.utils import _python_dispatch
from torch.utils.data.dataloader import _BaseDataLoaderIter

Function = TypeVar("Function", bound=Callable[..., Any])
Slot = tuple[Any, str]  # An attribute to patch, as its owner and its name.
RELEASE = tuple(map(int, torch.__version__.split(".")[:2]))

# Ops

OpOverload = _ops.OpOverload
schema_of = attrgetter("_schema")
native_call_of = attrgetter("_op")
# That function's first argument is the dispatch key whose kernel is to run.
keyed_call_of = attrgetter("_op_dk")
is_defined_in_python = attrgetter("_defined_in_python")
has_any_kernel = _C._dispatch_has_kernel
has_kernel_for_key = _C._dispatch_has_kernel_for_dispatch_key
allows_numbers_as_tensors = _C._should_allow_numbers_as_tensors
int8_product = torch._int_mm
scaled_product = torch._scaled_mm
TENSOR_BASE_NAMES = frozenset({"TensorBase", "_TensorBase"})  # of the C class behind `torch.Tensor`
# Older releases declare some FFTs' `out=` forms wrongly, so a mode's result is taken from their first argument.
FFT_OUT_IS_MISTAKEN = RELEASE < (2, 10)


def sparse_parts(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Views of a sparse tensor's values and indices. A dense tensor has none."""
    with _C._DisableTorchDispatch(), _C._AutoDispatchBelowADInplaceOrView():
        if tensor.layout is torch.sparse_coo:
            return tensor._values(), tensor._indices()
        if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
            return tensor.values(), tensor.crow_indices(), tensor.col_indices()
        if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
            return tensor.values(), tensor.ccol_indices(), tensor.row_indices()
    return ()


# Dispatch keys

ForceDispatchKeys = _C._ForceDispatchKeyGuard
DisableTorchFunction = _C.DisableTorchFunction
EnableTorchFunction = _C._EnableTorchFunction
DisableTorchDispatch = _C._DisableTorchDispatch
keys_of = _C._dispatch_keys
keys_after = _C._dispatch_keyset_full_after
included_keys = _C._dispatch_tls_local_include_set
excluded_keys = _C._dispatch_tls_local_exclude_set
set_key_included = _C._dispatch_tls_set_dispatch_key_included
LEAVE_INFERENCE_SLOT: Slot = _C._InferenceMode, "__exit__"
are_transforms_active = _C._are_functorch_transforms_active

# Dispatch modes

mode_count = _C._len_torch_dispatch_stack
mode_at = _C._get_dispatch_stack_at
push_mode = _C._push_on_torch_dispatch_stack
MODES_SEE_HIGHER_ORDER_OPS = RELEASE >= (2, 9)
HIGHER_ORDER_DISPATCH_SLOT: Slot = _ops.HigherOrderOperator, "dispatch"


def has_own_dispatch(tensor_class: Any) -> bool:
    """Whether a tensor class defines `__torch_dispatch__`, as DTensor does."""
    return tensor_class.__torch_dispatch__ is not _C._disabled_torch_dispatch_impl


def pop_mode() -> None:
    _C._pop_torch_dispatch_stack(None)


def is_tracing_mode(mode: Any) -> bool:
    """Whether it is a fake, proxy or functional mode. Torch lists those first, below all ordinary modes."""
    return hasattr(mode, "_mode_key")


def is_faking() -> bool:
    """Whether ops run on fake tensors, with no tracer recording them into a graph."""
    tracing = filter(is_tracing_mode, map(mode_at, range(mode_count())))
    return [mode._mode_key.name for mode in tracing] == ["FAKE"]


class ObservingMode(_python_dispatch.TorchDispatchMode):
    """A dispatch mode that also sees higher-order ops, and that leaves torch.compile working as usual."""

    supports_higher_order_operators = True

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `never_compiled` does that without importing Dynamo, and with no wrapper per op.


# Autograd

running_node = _C._current_autograd_node
next_sequence_number = _autograd._get_sequence_nr
RUN_BACKWARD = torch.autograd.graph._engine_run_backward.__code__
RUN_BACKWARD_SLOT: Slot = torch.autograd, "_engine_run_backward"
is_view = torch.Tensor._is_view
FREES_TENSORS_SAFELY = RELEASE >= (2, 13)
_SHOWS_SAVED_DATA = hasattr(_autograd.SavedTensor, "data")
_plain_since = math.inf  # Nodes from this sequence number on are known to have no saved-tensor hooks.


def sequence_number_of(node: Any) -> int:
    return node._sequence_nr()


@cache
def _saved_names(node_class: Any) -> list[str]:
    return [name.removeprefix("_raw_saved_") for name in dir(node_class) if name.startswith("_raw_saved_")]


def saved_by(node: Any) -> Iterator[tuple[str, Any]]:
    """The tensors that an autograd node has saved, by name. No hook that would unpack them is run."""
    for name in _saved_names(node.__class__):
        with suppress(RuntimeError):  # It was freed, or changed in place.
            if _SHOWS_SAVED_DATA:
                saved = getattr(node, f"_raw_saved_{name}")
                yield name, [each.data for each in (saved if isinstance(saved, tuple) else [saved])]
            elif sequence_number_of(node) >= _plain_since:
                yield name, node.saved_tensors if name == "tensors" else getattr(node, f"_saved_{name}")


def watch_saved_tensor_hooks(wrap: Callable[..., None]) -> None:
    """Older torch shows a saved tensor only by unpacking it, so we stop looking once a program uses hooks."""

    def noting(push: Callable[..., None]) -> Callable[..., None]:
        def note_and_push(*hooks: Any) -> None:
            global _plain_since
            _plain_since = math.inf
            push(*hooks)

        return note_and_push

    global _plain_since
    if not _SHOWS_SAVED_DATA:
        _plain_since = next_sequence_number()
        wrap(_autograd, "_push_saved_tensors_default_hooks", noting)


# Modules and data

MODULE_CALL = torch.nn.Module._wrapped_call_impl.__code__
MODULE_CALL_SLOT: Slot = torch.nn.Module, "_call_impl"
NEXT_BATCH = _BaseDataLoaderIter.__next__.__code__
# The attributes in which the wrappers of torch.compile, FSDP and checkpointing keep the model.
WRAPPED_MODULES = frozenset({"_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"})
PASSING_WRAPPERS = ("_orig_mod", "_fsdp_wrapped_module", "_forward_module")  # The last is Lightning Fabric's.
NEXT_BATCH_SLOT: Slot = _BaseDataLoaderIter, "__next__"
own_children = attrgetter("_modules")


def is_initialised(module: torch.nn.Module) -> bool:
    """Whether `Module.__init__` has run on it."""
    return "_modules" in vars(module)


def is_replica(module: torch.nn.Module) -> bool:
    """Whether it is one of the copies that DataParallel makes for each GPU."""
    return getattr(module, "_is_replica", False)


def process_group_named(name: Any) -> Any:
    return torch.distributed.distributed_c10d._resolve_process_group(name)


JOINS_GLOO_WITH_THE_GIL = RELEASE < (2, 10)


def default_store() -> Any:
    return torch.distributed.distributed_c10d._get_default_store()


def code_run_by(worker: Any) -> Any:
    """The function that a thread or a process will run. Ask before it starts."""
    return getattr(worker, "_target", None) or worker.run


def spawned_index() -> int | None:
    """The number that `torch.multiprocessing.spawn` gave this process."""
    process: Any = multiprocessing.current_process()
    target = getattr(process, "_target", None)
    return process._args[1] if target is sys.modules["torch.multiprocessing.spawn"]._wrap else None


# The profiler

ProfilerType = _profiler.ActiveProfilerType
FastRange = _profiler._RecordFunctionFast
open_user_range = torch.autograd._record_function_with_args_enter
close_user_range = torch.autograd._record_function_with_args_exit
profiler_of_this_thread = _autograd._profiler_type
record_on_this_thread = _autograd._enable_record_function
PREPARE_PROFILER_SLOT: Slot = torch.autograd.profiler.profile, "_prepare_trace"
ENABLE_PROFILER_SLOT: Slot = torch.autograd.profiler, "_enable_profiler"
DISABLE_PROFILER_SLOT: Slot = torch.autograd.profiler, "_disable_profiler"
NVTX_SLOT: Slot = torch.cuda.nvtx, "_nvtx"
HAS_NVTX = hasattr(_C, "_nvtx")
CUDA_INIT_SLOT: Slot = torch.cuda, "_lazy_init"
set_profiler_enabled = torch.autograd.profiler._set_is_profiler_enabled
stop_host_profiler = _autograd._disable_profiler_legacy
STOPS_BESIDE_OPS = RELEASE >= (2, 14)
PROFILES_ALL_THREADS = STOPS_BESIDE_OPS or (RELEASE >= (2, 7) and sys.platform != "win32")


def is_profiler_enabled() -> bool:
    return torch.autograd.profiler._is_profiler_enabled


def profiler_options(all_threads: bool = PROFILES_ALL_THREADS) -> Any:
    """Options that record the GPU's waits and, where torch can, all threads with no Python object per event."""
    options: dict[str, Any] = {"enable_cuda_sync_events": True}
    if all_threads:
        options["profile_all_threads"] = True
    if RELEASE >= (2, 13):
        options["trace_only"] = True
    return _profiler._ExperimentalConfig(**options)


def start_host_profiler() -> None:
    """Start torch's legacy profiler, which leaves the GPU's driver alone."""
    shapes = memory = stacks = flops = modules = False
    kind, options = torch.autograd.ProfilerState.CPU, _profiler._ExperimentalConfig()
    config = torch.autograd.ProfilerConfig(kind, shapes, memory, stacks, flops, modules, options)
    _autograd._enable_profiler_legacy(config)
    set_profiler_enabled(True)


def _native(mangled_name: str, result: Any, *arguments: Any) -> Any:
    """A C++ function of torch's that Python has no binding for. It is found among the libraries of `_C`."""
    return ctypes.PYFUNCTYPE(result, *arguments)((mangled_name, ctypes.PyDLL(_C.__file__)))


def ignore_new_ops() -> None:
    """Make the profiler that records all threads ignore ops from now on, without stopping it.

    The switch that Python offers would print a warning or start CUDA.
    """
    owner = "_ZN5torch8profiler4impl17ProfilerStateBase"
    if state := _native(f"{owner}3getEb", ctypes.c_void_p, ctypes.c_bool)(True):
        _native(f"{owner}14removeCallbackEv", None, ctypes.c_void_p)(state)


def join_profiler_of_other_thread() -> None:
    """Have the running profiler record this thread too, since only a thread that it records can stop it."""
    if profiler_of_this_thread() == ProfilerType.NONE and sys.platform != "win32":
        _native("_ZN5torch8autograd8profiler27enableProfilerInChildThreadEv", None)()


def has_gpu_context(index: int) -> bool:
    return _C._cuda_hasPrimaryContext(index)  # type: ignore[attr-defined]


# torch.compile

AUTOTUNER_MODULE = "torch._inductor.runtime.triton_heuristics"
CODE_CACHE_MODULE = "torch._inductor.codecache"
COMPILED_GRAPH_MODULE = "torch._inductor.output_code"
DYNAMO_FRAMES_MODULE = "torch._dynamo.eval_frame"
DYNAMO_MODULE = "torch._dynamo"
IMPORTING_DYNAMO_RUNS_OPS = RELEASE < (2, 10)
GUARDS_IGNORE_MODES = RELEASE >= (2, 10)
COMPILED_BACKWARD_PACKAGE = "torch._functorch."
COMPILED_GRAPH_PREFIX = "__compiled_fn"  # of the global by which a rewritten function calls its graph
PACKAGES_PREFIX = "torch._"  # of all its private packages
COMPILE_RESTORES_KEYS = RELEASE > (2, 10)
# It takes Dynamo's callback, or None for off, and returns the previous one.
switch_dynamo = eval_frame.set_eval_frame


def dynamo_switch_slot(frames_module: Any) -> Slot:
    """The function that `torch.compile` and `torch.compiler.disable` call on entry and on exit."""
    has_direct_switch = hasattr(frames_module, "set_eval_frame")
    return frames_module, "set_eval_frame" if has_direct_switch else "_maybe_set_eval_frame"


def last_dynamo_switch_slot() -> Slot:
    """The function that a compiled function calls last, after it has restored the dispatch keys."""
    return sys.modules[DYNAMO_FRAMES_MODULE], "_maybe_set_eval_frame"


def generated_module_name(graph: Any) -> str:
    """The name of the file, less `.py`, with the code that runs one of Inductor's compiled graphs."""
    return str(getattr(graph, "cache_key", None))


def printed_graph(graph: Any) -> str:
    """A compiled graph's ATen ops as text, with the lines that they came from. Older releases don't keep it."""
    return getattr(graph, "inductor_post_grad_graph_str", None) or ""


def leaves_of_running_node() -> list[Any]:
    """For each gradient that the running autograd node returns, the leaf tensor that it is for, or None."""
    node = running_node()
    return (
        [getattr(following, "variable", None) for following, _ in node.next_functions if following]
        if node
        else []
    )


def has_compiled() -> bool:
    """Whether Dynamo has compiled anything. After that, patching module calls can make it compile again."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return bool(getattr(getattr(frames, "input_codes", None), "seen", False))


def is_compiled(module: torch.nn.Module) -> bool:
    """Whether torch.compile wraps the module, its call or its `forward`."""
    has_wrapper = "_orig_mod" in own_children(module) or module._compiled_call_impl is not None
    return has_wrapper or hasattr(module.forward, "_torchdynamo_orig_callable")


def is_being_compiled() -> bool:
    """Whether torch.compile is at work on this thread, in any of its stages."""
    return torch._guards.TracingContext.try_get() is not None


def line_being_compiled() -> tuple[str, int] | None:
    """The file and the line that Dynamo is tracing."""
    stack = torch._guards.TracingContext.extract_stack()
    return (stack[-1].filename, stack[-1].lineno or 0) if stack else None


def never_compiled(function: Function) -> Function:
    """Make Dynamo skip this function and all that it calls. From torch 2.7, that costs nothing per call."""
    if RELEASE >= (2, 7):
        return _skip_frame(function, "SKIP")

    @wraps(function)
    @not_compiled_itself
    def without_dynamo(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return function(*args, **kwargs)
        callback = switch_dynamo(None)
        try:
            return function(*args, **kwargs)
        finally:
            switch_dynamo(callback)

    return without_dynamo  # type: ignore[return-value]


def not_compiled_itself(function: Function) -> Function:
    """Make Dynamo skip this function's own frame, and treat what it calls as usual."""
    return _skip_frame(function, "DEFAULT")


def _skip_frame(function: Function, callees: str) -> Function:
    frames: Any = eval_frame
    if RELEASE >= (2, 7):
        strategy = frames._FrameExecStrategy(frames._FrameAction.SKIP, getattr(frames._FrameAction, callees))
        frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        frames.skip_code(function.__code__)
    return function


# The CPU

_AMX_RATE = 4  # A cautious figure: the tile units peak far higher, but only on large products.
_AVX512_RATE = 2  # A vector holds twice as many bfloat16 values as float32 ones.


def cpu_bfloat16_rate() -> int:
    """Roughly how many times as fast this CPU multiplies matrices in bfloat16 as in float32."""
    if torch.cpu._is_amx_tile_supported():
        return _AMX_RATE
    return _AVX512_RATE if torch.cpu._is_avx512_bf16_supported() else 1


# Running with shapes only

storage_at = _C._construct_storage_from_data_pointer
ExcludeKeys = _C._ExcludeDispatchKeyGuard
ops_with_kernel_for = _C._dispatch_get_registrations_for_dispatch_key
PARSE_TO_SLOT: Slot = _C._nn, "_parse_to"
BelowAutograd = _C._AutoDispatchBelowAutograd
HAS_FUSED_RMS_NORM = RELEASE >= (2, 9)
LOADER_ITERATOR_SLOT: Slot = torch.utils.data.DataLoader, "_get_iterator"
FOREACH_DEVICES = "torch.optim.optimizer", "_get_foreach_kernels_supported_devices"
# What the first FSDP runs round a module's forward pass, by the names that they have in that class's module.
FIRST_FSDP_HOOKS = ("_root_pre_forward", "_pre_forward", "_post_forward")
FILL_STORAGE_SLOT: Slot = torch.UntypedStorage, "_set_from_file"  # `torch.load` calls it for the older format
GPU_SWITCHES = ("_exchange_device", "_maybe_exchange_device")  # in torch.cuda


def script_as(function: Any, op: str) -> None:
    """Make TorchScript compile a call of `function` as the op of that name."""
    torch.jit._builtins._register_builtin(function, op)


def aten(name: str) -> Any:
    """The ATen op of a name such as `add.Tensor`. A name without an overload gives the default one."""
    packet, _, overload = name.removeprefix("aten::").partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


# Trials

START_WORKERS_SLOT: Slot = torch.utils.data.dataloader._MultiProcessingDataLoaderIter, "__init__"
MAKE_FETCHER_SLOT: Slot = torch.utils.data.dataloader._DatasetKind, "create_fetcher"
FETCH_SLOTS: tuple[Slot, ...] = (
    (torch.utils.data._utils.fetch._MapDatasetFetcher, "fetch"),
    (torch.utils.data._utils.fetch._IterableDatasetFetcher, "fetch"),
)
WORKER_INFO_MODULES = (torch.utils.data, torch.utils.data.dataloader, torch.utils.data._utils.worker)
COLLATE_MODULE = "torch.utils.data._utils.collate"
batches_yielded = attrgetter("_num_yielded")
workers_seed = attrgetter("_base_seed")


def loader_settings(iterator: Any) -> tuple[Any, int, int | None, bool]:
    """A loader's data set, its workers, the batches that each holds ready, and whether they outlive an epoch."""
    prefetched = getattr(iterator, "_prefetch_factor", None)
    return iterator._dataset, iterator._num_workers, prefetched, iterator._persistent_workers


def compilations() -> int:
    """A number that changes whenever Dynamo compiles."""
    frames = sys.modules.get("torch._dynamo.convert_frame")
    return sum(getattr(frames, "FRAME_COMPILE_COUNTER", {}).values())


# Pretended ranks

WRAPPER_SUBCLASS_SLOT: Slot = torch.Tensor, "_make_wrapper_subclass"
ACCELERATOR_SLOT: Slot = _C, "_get_accelerator"
FUTURE_THEN_SLOT: Slot = _C.Future, "then"
SYNC_BATCH_NORM_SLOT: Slot = torch.nn.modules._functions.SyncBatchNorm, "forward"
NEW_GROUP = "_new_process_group_helper"  # in distributed_c10d; every process group is made by it
FAKE_BACKEND_MODULE = "torch.testing._internal.distributed.fake_pg"  # Importing it registers the back end.
DTENSOR_RANDOM_MODULE = "torch.distributed.tensor._random"
spec_of, shard_of = attrgetter("_spec"), attrgetter("_local_tensor")  # of a DTensor
FAKE_GPU_CONTEXT = "torch._subclasses.fake_tensor", "init_gpu_context"
FUNCTIONAL_NAMESPACES = ("_c10d_functional", "_dtensor")


def innermost(tensor: Any) -> torch.Tensor:
    """The tensor that holds the data of a wrapper, such as a DTensor's shard. Any other is its own."""
    while _python_dispatch.is_traceable_wrapper_subclass(tensor) and (
        names := tensor.__tensor_flatten__()[0]
    ):
        tensor = getattr(tensor, names[0])
    return tensor


def boxed_work_of(future: torch.futures.Future) -> Any:
    """What a collective op returns for its work."""
    c10d: Any = _C._distributed_c10d
    return c10d._create_work_from_future(future).boxed()


def chunks_collectives() -> bool:
    """Whether the script has asked Inductor for asynchronous tensor parallelism."""
    return bool(getattr(sys.modules.get("torch._inductor.config"), "_micro_pipeline_tp", False))


def is_sum(reduce_op: Any) -> bool:
    """Whether a collective op's reduction is a sum. Older releases hide that, so it is read from the caller."""
    reductions: Any = torch.distributed.ReduceOp
    if hasattr(reduce_op, "op"):
        return bool(reduce_op.op() == int(reductions.SUM))
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").startswith("torch.distributed."):
            given = frame.f_locals.get("reduceOp", frame.f_locals.get("op"))
            if isinstance(given, (str, reductions)):
                return bool(given.lower() == "sum" if isinstance(given, str) else given == reductions.SUM)
    return True


def name_backend(group: Any, backend: str) -> None:
    """Make `get_backend` give that name for the group."""
    groups = torch.distributed.distributed_c10d._world.pg_map
    groups[group] = backend, groups[group][1]
