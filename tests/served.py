"""Writes torch.profiler traces of a small served model: its capture, and its steps. Times are microseconds."""

import json
from contextlib import contextmanager
from typing import NamedTuple

WIDTH, VOCABULARY = 2048, 32_000
BANDWIDTH = 2039e9  # of the A100 that the traces name
GEMM = "ampere_bf16_s16816gemm_bf16_128x128_tn"
NORM = "void at::native::vectorized_layer_norm_kernel<c10::BFloat16, float>(int)"


class Launch(NamedTuple):
    op: str
    shapes: list
    kernel: str
    grid: int = 1
    module: str = "Model_0"
    time: float = 20
    kind: str = "kernel"
    stream: int = 7
    types: tuple = ()


def step_kernel(functor):
    return f"void at::native::vectorized_elementwise_kernel<4, at::native::{functor}<c10::BFloat16> >(int)"


def layer(tokens, number, width=WIDTH):
    """Both products run one kernel, so only their order tells them apart."""
    wide, module = 4 * width, f"Layer_{number}"
    return [
        Launch("aten::native_layer_norm", [[tokens, width], [], [width], [width], []], NORM, tokens, module),
        Launch("aten::mm", [[tokens, width], [width, wide]], GEMM, tokens * wide // 64, module),
        Launch("aten::gelu", [[tokens, wide], []], step_kernel("GeluFunctor"), tokens * wide // 64, module),
        Launch("aten::mm", [[tokens, wide], [wide, width]], GEMM, tokens * width // 64, module),
        Launch("aten::mul", [[tokens, width]] * 2, step_kernel("MulFunctor"), tokens * width // 64, module),
    ]


def model(tokens, layers=4, width=WIDTH):
    return [launch for number in range(layers) for launch in layer(tokens, number, width)]


def logits(requests):
    return Launch("aten::mm", [[requests, WIDTH], [WIDTH, VOCABULARY]], GEMM, module="Head_0", time=100)


def step_range(prefill=0, decode=0):
    return f"execute_context_{int(prefill > 0)}({prefill})_generation_{decode}({decode})"


class Trace:
    """ROCm's launch calls name their kernels, and its replays have no grids. CUDA's are the other way round."""

    def __init__(self, platform="hip", rank=None, launch_time=1):
        self.platform, self.rank, self.launch_time = platform, rank, launch_time
        self.events, self.now, self.free = [], 1000.0, 0.0

    def _add(self, category, name, start, time, pid=10, tid=10, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": time}
        self.events.append(event | {"args": args})
        return self.events[-1]

    @contextmanager
    def range(self, name, category="user_annotation", **args):
        event = self._add(category, name, self.now, 0, **args)
        self.now += 0.125
        yield
        event["dur"] = self.now + 0.125 - event["ts"]
        self.now += 0.25

    def call(self, name, **args):
        correlation = len(self.events)
        self._add(
            "cuda_runtime", self.platform + name, self.now, self.launch_time, correlation=correlation, **args
        )
        self.now += self.launch_time
        return correlation

    def _launch(self, launch):
        types = list(launch.types) or ["c10::BFloat16" if shape else "Scalar" for shape in launch.shapes]
        described = {"Input Dims": launch.shapes, "Input type": types}
        named = {"kernel": launch.kernel, "grid": [launch.grid, 1, 1], "block": [128, 1, 1]}
        name = {"kernel": "LaunchKernel", "memcpy": "MemcpyAsync", "memset": "MemsetAsync"}[launch.kind]
        module = self.range(f"nn.Module: {launch.module}", "python_function")
        with module, self.range(launch.op, "cpu_op", **described):
            return self.call(name, **named if self.platform == "hip" and launch.kind == "kernel" else {})

    def _run(self, launch, correlation, **args):
        start = max(self.now, self.free)
        self.free = start + launch.time
        if self.platform == "cuda" and launch.kind == "kernel":
            args |= {"grid": [launch.grid, 1, 1], "block": [128, 1, 1]}
        category = "kernel" if launch.kind == "kernel" else f"gpu_{launch.kind}"
        args |= {"device": 0, "stream": launch.stream, "correlation": correlation, "bytes": 64}
        self._add(category, launch.kernel, start, launch.time, 0, launch.stream, **args)

    def eager(self, launches):
        for launch in launches:
            self._run(launch, self._launch(launch))
        return self

    def capture(self, *graphs, size=None):
        with self.range(f"capture_{size}_FULL" if size else "start-up"):
            for launches in graphs:
                self.call("StreamBeginCapture")
                for launch in launches:
                    if launch.stream != launches[0].stream:
                        self.call("StreamWaitEvent")
                    self._launch(launch)
                self.call("StreamEndCapture")
        return self

    def replay(self, *graphs, tokens=None, node_ids=None):
        with self.range(step_range(decode=tokens) if tokens else "serve"):
            for launches in graphs:
                correlation = self.call("GraphLaunch")
                for place, launch in enumerate(launches):
                    self._run(launch, correlation, **{"graph node id": node_ids[place]} if node_ids else {})
        return self

    def wait(self, then=0):
        """Until the GPU is done, and for a time after that."""
        self.now = max(self.now, self.free) + then
        return self

    def write(self, path):
        header = {
            "schemaVersion": 1,
            "deviceProperties": [{"id": 0, "name": "NVIDIA A100-SXM4-80GB", "numSms": 108}],
        }
        header |= {} if self.rank is None else {"distributedInfo": {"backend": "nccl", "rank": self.rank}}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(header | {"traceEvents": self.events}))
        return path
