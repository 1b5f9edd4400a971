"""The programs of `pyprof doctor --self-test`, each with its counts, worked out by hand.

To add a check, write a function that records through its `trial` and returns its claims, and list it in
`PROGRAMS`. It may also assert what it sees by itself. This file runs from a copy, so that its lines count
as the user's, and the copy goes into the archive.
"""

import inspect
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

from pyprof.machine.self_test.claims import STEPS, CannotRunHere, Claim, Step, Trial

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
BATCH, INPUTS, HIDDEN, OUTPUTS = 64, 256, 512, 128
UP, UP_BIAS, DOWN = 2 * BATCH * INPUTS * HIDDEN, BATCH * HIDDEN, 2 * BATCH * HIDDEN * OUTPUTS
FORWARD = UP + UP_BIAS + DOWN
BACKWARD = UP + 2 * DOWN  # The batch needs no gradient.
PRODUCTS = "mm|addmm"
LONG_SIDE = 8192  # A product of such matrices takes milliseconds on any GPU.
STOPS = 25 if ON_GPU else 3  # recordings beside busy threads; pyprof's own tests cover the CPU


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(INPUTS, HIDDEN, device=DEVICE)
        self.down = nn.Linear(HIDDEN, OUTPUTS, bias=False, device=DEVICE)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        hidden = self.up(x).relu()
        return self.down(hidden)


def _batch() -> torch.Tensor:
    return torch.randn(BATCH, INPUTS, device=DEVICE)


def _each_step(what: str, expected: int, of: str = "flops", **where: str) -> Claim:
    return Claim(what, STEPS * expected, of, where)


def _in_every_step(what: str, **where: str) -> Claim:
    return Claim(f"steps with {what}", STEPS, "step", where)


def _need_gpu() -> None:
    if not ON_GPU:
        raise CannotRunHere("needs a GPU")


def forward_and_backward(trial: Trial) -> list[Claim]:
    net, x = Net(), _batch()
    optimizer = torch.optim.SGD(net.parameters(), lr=1e-5)

    def step() -> None:
        optimizer.zero_grad()
        net(x).sum().backward()
        optimizer.step()

    trial.record(step)
    lines, first = inspect.getsourcelines(Net.forward)
    up, down = (rf".*\.py:{first + offset}" for offset in range(1, len(lines)))
    return [
        _each_step("forward of up", UP + UP_BIAS, op=PRODUCTS, phase="forward", path="up", line=up),
        _each_step("forward of down", DOWN, op=PRODUCTS, phase="forward", path="down", line=down),
        _each_step("backward of up", UP, op=PRODUCTS, phase="backward", path="up", line=up),
        _each_step("backward of down", 2 * DOWN, op=PRODUCTS, phase="backward", path="down", line=down),
        _each_step("all products", FORWARD + BACKWARD, op=PRODUCTS),
        _each_step("calls of products", 2 + 3, "call", op=PRODUCTS),
        _each_step("bytes of relu", 2 * 4 * BATCH * HIDDEN, "bytes", op="relu"),
        _in_every_step("an optimizer", phase="optimizer"),
    ]


def convolution(trial: Trial) -> list[Claim]:
    """cuDNN and MIOpen run several kernels for one call, which must be priced once."""
    conv = nn.Conv2d(16, 32, 3, padding=1, bias=False, device=DEVICE)
    images = torch.randn(8, 16, 20, 20, device=DEVICE, requires_grad=True)
    trial.record(lambda: conv(images).sum().backward())
    forward = 2 * (8 * 32 * 20 * 20) * (16 * 3 * 3)
    return [
        _each_step("forward", forward, op=".*conv.*", phase="forward"),
        _each_step("both gradients", 2 * forward, op=".*conv.*", phase="backward"),
    ]


def autocast(trial: Trial) -> list[Claim]:
    net, x = Net(), _batch()
    dtype = "float16" if ON_GPU else "bfloat16"

    def step() -> None:
        with torch.autocast(DEVICE.type, getattr(torch, dtype)):
            loss = net(x).float().sum()
        loss.backward()

    trial.record(step)
    elements = BATCH * HIDDEN + HIDDEN * OUTPUTS + BATCH * OUTPUTS
    return [
        _each_step(f"products in {dtype}", FORWARD + BACKWARD, op=PRODUCTS, dtype=dtype),
        _each_step("bytes of down", 2 * elements, "bytes", op=PRODUCTS, phase="forward", path="down"),
    ]


def two_streams(trial: Trial) -> list[Claim]:
    _need_gpu()
    net, x, hidden = Net(), _batch(), torch.randn(BATCH, HIDDEN, device=DEVICE)
    side = torch.cuda.Stream()

    @torch.no_grad()
    def step() -> None:
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            net.up(x)
        net.down(hidden)
        torch.cuda.current_stream().wait_stream(side)

    trial.record(step)
    return [
        _each_step("the side stream's product", UP + UP_BIAS, op="addmm"),
        _each_step("the main stream's product", DOWN, op="mm"),
        Claim("streams of the side stream's product", 1, "stream", {"op": "addmm"}),
        Claim("streams", 2, "stream", {"op": PRODUCTS}),
    ]


def cuda_graph(trial: Trial) -> list[Claim]:
    """Replays have no ops of their own, and borrow those of the eager step before them."""
    _need_gpu()
    net, x = Net().requires_grad_(False), _batch()
    expected, graph = net(x), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = net(x)
    trial.record(graph.replay, first=lambda: net(x))
    torch.testing.assert_close(output, expected, rtol=1e-2, atol=1e-2)
    return [
        Claim("the eager step", FORWARD, where={"op": PRODUCTS, "step": "0"}),
        _each_step("replayed products", FORWARD, op=PRODUCTS, basis="matched"),
        _each_step("replays of down", DOWN, op=PRODUCTS, basis="matched", path="down"),
    ]


def same_capture(trial: Trial) -> list[Claim]:
    """Under a dispatch mode, torch would pick other kernels for this bias and for the gather's gradient."""
    _need_gpu()
    net, x = Net(), torch.randn(2, BATCH // 2, INPUTS, device=DEVICE).transpose(0, 1)
    index = torch.zeros(BATCH // 2, 2, 1, dtype=torch.int64, device=DEVICE)
    plain, marked, stream = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph(), torch.cuda.Stream()

    def step() -> None:
        torch.autograd.grad(net(x).gather(2, index).sum(), list(net.parameters()))

    def warm_up_and_capture(graph: torch.cuda.CUDAGraph) -> None:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            step()
        with torch.cuda.graph(graph, stream=stream):
            step()

    warm_up_and_capture(plain)
    trial.record(marked.replay, first=lambda: warm_up_and_capture(marked))
    expected, found = _kernels_of(plain.replay), _kernels_of(marked.replay)
    assert expected, "torch.profiler saw no kernels in a replay"
    assert found == expected, f"with markers it also captured {found - expected}, and not {expected - found}"
    return [Claim("the warm-up", BACKWARD, where={"op": PRODUCTS, "phase": "backward", "step": "0"})]


def _kernels_of(step: Step) -> Counter[str]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        step()
        torch.cuda.synchronize()
    return Counter(event.name for event in profiler.events() or () if event.device_type.name == "CUDA")


def synchronisation(trial: Trial) -> list[Claim]:
    """The critical path needs to know which stream waited for which."""
    _need_gpu()
    if torch.version.hip:
        raise CannotRunHere("only CUDA records what a stream waits for")
    claims = two_streams(trial)
    assert b"Stream Wait Event" in trial.trace.read_bytes(), "the trace has no synchronisation events"
    return claims


def second_gpu(trial: Trial) -> list[Claim]:
    """Its work is queued in far less time than it takes, on a GPU that is not the current one."""
    _need_gpu()
    if torch.cuda.device_count() < 2:
        raise CannotRunHere("needs two GPUs")
    x = torch.ones(LONG_SIDE, LONG_SIDE, device="cuda:1")

    def waited_ns() -> int:
        start = time.perf_counter_ns()
        x @ x
        torch.cuda.synchronize(1)
        return time.perf_counter_ns() - start

    least = min(waited_ns() for _ in range(STEPS))
    times, _ = trial.benchmark(lambda: x @ x)
    assert min(times) > least / 2, f"calls that take {least} ns were timed at {times}"
    return [_each_step("products on the second GPU", 2 * LONG_SIDE**3, op="mm", device="1")]


def busy_threads(trial: Trial) -> list[Claim]:
    """Stopping a profiler while another thread is inside an op can crash the process, now and then."""
    net, x, is_over = Net().requires_grad_(False), _batch(), threading.Event()

    def work() -> None:
        while not is_over.is_set():
            torch.ones(BATCH, device=DEVICE).add(1).sum()

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(work) for _ in range(2)]
        try:
            for _ in range(STOPS):
                trial.record(lambda: net(x))
        finally:
            is_over.set()
    for worker in workers:
        worker.result()
    return [_each_step("products", FORWARD, op=PRODUCTS)]


def reduce_overhead(trial: Trial) -> list[Claim]:
    """Its first call runs eagerly, its second is captured, and the later ones are replays."""
    _need_gpu()
    weight, x = torch.randn(INPUTS, HIDDEN, device=DEVICE), _batch()
    compiled = torch.compile(
        lambda x: ((x @ weight).cos() @ weight.T).sin(), mode="reduce-overhead", dynamic=True
    )
    try:
        compiled(x[:2])  # Each shape has its own graph, so the recording sees the whole batch's first call.
    except Exception as error:
        raise CannotRunHere(f"torch.compile fails here without pyprof too: {error}") from error
    trial.record(lambda: compiled(x), first=lambda: compiled(x))
    return [_each_step("the replayed products", 2 * UP, op="mm", basis="matched")]


def benchmark(trial: Trial) -> list[Claim]:
    net, x, pause_ns = Net().requires_grad_(False), _batch(), 5_000_000

    def step() -> None:
        net(x)
        time.sleep(pause_ns / 1e9)

    start = time.perf_counter_ns()
    times, clock = trial.benchmark(step)
    elapsed = time.perf_counter_ns() - start
    assert clock == ("cuda-events" if ON_GPU else "wall"), f"timed by the {clock} clock"
    assert len(times) == STEPS, f"{len(times)} calls were timed, not {STEPS}"
    assert max(times) > 0.9 * pause_ns, f"calls that sleep for {pause_ns} ns were timed at {times}"
    assert sum(times) < elapsed, f"calls were timed at {times} ns, and the whole run took {elapsed}"
    return [_each_step("products", FORWARD, op=PRODUCTS)]


def torch_compile(trial: Trial) -> list[Claim]:
    """Inductor keeps the product, and fuses the rest. Every graph costs seconds, so there is no backward."""
    weight, x = torch.randn(INPUTS, HIDDEN, device=DEVICE), _batch()
    compiled = torch.compile(lambda x: (x @ weight).sin() * 2, options={"compile_threads": 1})
    try:
        compiled(x)
    except Exception as error:
        raise CannotRunHere(f"torch.compile fails here without pyprof too: {error}") from error
    with torch.compiler.set_stance("fail_on_recompile"):
        trial.record(lambda: compiled(x))
    return [
        _each_step("the product", UP, op="mm"),
        _each_step("calls of the fused kernel", 1, "call", op="(cpp|triton).*fused.*"),
    ]


PROGRAMS = {
    "forward and backward": forward_and_backward,
    "convolution": convolution,
    "autocast": autocast,
    "two streams": two_streams,
    "synchronisation": synchronisation,
    "second GPU": second_gpu,
    "CUDA graph": cuda_graph,
    "same capture": same_capture,
    "reduce-overhead": reduce_overhead,
    "benchmark": benchmark,
    "torch.compile": torch_compile,
    "busy threads": busy_threads,
}
