"""A small torch.profiler trace with known times and costs."""

import json

ODD_NAME = """</script><script>window.hacked=1</script> "it's" <img src=//example.invalid/x> =1+1 \x1b[31m"""
STEP_US = 1000
# Module, input shapes of its `mm`, and the kernel's duration in microseconds.
PRODUCTS = (
    ("Encoder_0", [[512, 256], [256, 1024]], 300),
    ("Head_0", [[512, 1024], [1024, 16]], 50),
)
KERNEL = "ampere_sgemm_128x64_nn"
RELU = "void at::native::vectorized_elementwise_kernel<4, relu<float> >(int)"


class Trace:
    """A torch.profiler trace of one A100, made event by event. Times are microseconds."""

    def __init__(self):
        self.events = []

    def span(self, category, name, start, length, pid=10, tid=10, **args):
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, "ts": start, "dur": length}
            | {"args": args}
        )

    def op(self, name, shapes, at, length=8, dtype="float"):
        self.span("cpu_op", name, at, length, **{"Input Dims": shapes, "Input type": [dtype] * len(shapes)})

    def work(self, at, kernel, start, length, category="kernel", stream=7, launching=4, **args):
        """A piece of work, and the call at `at` that launches it."""
        correlation = len(self.events)
        self.span("cuda_runtime", "cudaLaunchKernel", at, launching, correlation=correlation)
        args |= {"device": 0, "stream": stream, "correlation": correlation}
        self.span(category, kernel, start, length, 0, stream, grid=[4, 2, 1], block=[128, 1, 1], **args)

    def launch(self, op, shapes, at, *work, **args):
        self.op(op, shapes, at)
        self.work(at + 2, *work, **args)

    def write(self, path, **header):
        devices = [{"id": 0, "name": "NVIDIA A100-SXM4-40GB", "numSms": 108}]
        path.write_text(json.dumps(header | {"deviceProperties": devices, "traceEvents": self.events}))
        return path


def training_trace(path, steps=3, rank=None, late_us=0, world_size=3):
    """Each step has two products, a ReLU, an op without a formula and a copy; with a rank, an all-reduce."""
    trace = Trace()
    span, launch = trace.span, trace.launch

    for step in range(steps):
        at = 5_000_000 + step * STEP_US
        span("user_annotation", f"ProfilerStep#{step}", at, STEP_US)
        span("python_function", "train.py(7): train_step", at + 1, 200)
        span("python_function", "nn.Module: Net_0", at + 2, 100)
        start = at + 50
        for place, (module, shapes, length) in enumerate(PRODUCTS):
            span("python_function", f"nn.Module: {module}", at + 10 + 20 * place, 15)
            launch("aten::mm", shapes, at + 12 + 20 * place, KERNEL, start, length)
            start += length
        span("user_annotation", f"layer:{ODD_NAME}", at + 60, 15)
        launch("aten::relu", [[512, 1024]], at + 62, RELU, at + 400, 100)
        launch("mylib::mystery", [[8]], at + 110, "mystery kernel", at + 500, 50)
        copy = "Memcpy HtoD (Pinned -> Device)"
        launch("aten::copy_", [[250], [250]], at + 130, copy, at + 550, 10, "gpu_memcpy", bytes=1000)
        if rank is not None:
            collective = {"Collective name": "allreduce", "In msg nelems": 4096, "Out msg nelems": 4096}
            collective |= {"Group size": world_size, "dtype": "Float"}
            kernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
            launch(
                "nccl:all_reduce",
                [[4096]],
                at + 150,
                kernel,
                at + 600 + late_us,
                380 - late_us,
                stream=9,
                **collective,
            )

    header = {} if rank is None else {"distributedInfo": {"rank": rank, "world_size": world_size}}
    return trace.write(path, **header)
