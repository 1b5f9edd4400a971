"""What must hold of any job, on random torch.profiler traces of one to eight ranks."""

import json
import random

import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.request import KEYS, Request
from pyprof.parse.reading import read
from pyprof.pipeline.digest import Digest, summarise_with
from pyprof.prof.pricing import price

OPS = [
    ("aten::mm", [[256, 512], [512, 128]], "ampere_sgemm_128x64_nn"),
    ("aten::mm", [[64, 512], [512, 128]], "ampere_sgemm_128x64_nn"),
    ("aten::relu", [[4096]], "vectorized_elementwise_kernel"),
    ("aten::tanh", [[4096]], "vectorized_elementwise_kernel"),
    ("mine::unknown", [[7]], "my_kernel"),
]
COLLECTIVES = [
    ("allreduce", "ncclDevKernel_AllReduce_Sum_f32_RING_LL"),
    ("allgather", "ncclDevKernel_AllGather_RING_LL"),
    ("coalesced", "ncclDevKernel_SendRecv"),
]


class Rank:
    """Writes one rank's events, and keeps its own account of the GPU's time. Times are microseconds."""

    def __init__(self, draw):
        self.draw, self.events, self.work_us = draw, [], 0
        self.host = self.gpu = draw.randrange(8000)  # ranks begin to record at different times
        self.clock = draw.randrange(10**6, 10**7)

    def add(self, category, name, start, lasts, pid=10, tid=10, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": self.clock + start, "dur": lasts, "args": args})

    def launch(self, kernel, lasts, stream=7):
        ids = {"correlation": len(self.events)}
        self.add("cuda_runtime", "cudaLaunchKernel", self.host + 2, 3, **ids)
        self.host += 10
        start = max(self.gpu, self.host)
        self.add("kernel", kernel, start, lasts, 0, stream, device=0, stream=stream, **ids)
        self.gpu, self.work_us = start + lasts, self.work_us + lasts

    def compute(self):
        draw, began = self.draw, self.host
        op, shapes, kernel = draw.choice(OPS)
        for _ in range(draw.randint(1, 3)):  # one call, whose kernels have different lines and layers
            self.add("python_function", f"model.py({draw.randint(1, 4)}): forward", self.host + 1, 8)
            self.add("user_annotation", f"layer:{draw.choice('ab')}", self.host + 1, 8)
            self.launch(kernel, draw.randint(1, 900))
        self.add(
            "cpu_op", op, began, self.host - began, **{"Input Dims": shapes, "Input type": ["float"] * 2}
        )
        waits = draw.choice([0, 0, 0, 50, 3000])
        if draw.random() < 0.3 and waits:
            self.add(
                "user_annotation",
                "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
                self.host,
                waits,
            )
        self.host += waits + 1

    def arrival(self):
        return max(self.gpu, self.host + 10)

    def talk(self, name, kernel, until, facts):
        message = {"Collective name": name, "In msg nelems": 10**6, "Out msg nelems": 10**6, "dtype": "Float"}
        self.add("cpu_op", "record_param_comms", self.host, 9, **message, **facts)
        self.launch(kernel, until - self.arrival(), stream=20)


def random_job(draw, count, folder):
    ranks = [Rank(draw) for _ in range(count)]
    size = draw.choice([size for size in range(1, count + 1) if count % size == 0])
    groups = [range(first, first + size) for first in range(0, count, size)]
    recorded = draw.choice([(), ("Group size",), ("Process Group Name", "Process Group Ranks", "Group size")])
    program = [draw.choice(COLLECTIVES) for _ in range(draw.randint(1, 3))]
    has_steps = draw.random() < 0.8
    for step in range(draw.randint(1, 4)):
        starts = [rank.host for rank in ranks]
        for name, kernel in program:
            for rank in ranks:
                for _ in range(draw.randint(0, 4)):
                    rank.compute()
            for group in groups:
                until = max(ranks[number].arrival() for number in group) + draw.randint(10, 5000)
                facts = {
                    "Process Group Name": "1",
                    "Process Group Ranks": str(list(group)),
                    "Group size": size,
                }
                for number in group:
                    ranks[number].talk(name, kernel, until, {key: facts[key] for key in recorded})
        for rank, start in zip(ranks, starts, strict=True):
            rank.host = max(rank.host, rank.gpu * draw.randint(0, 1)) + 1
            if has_steps:
                rank.add("user_annotation", f"ProfilerStep#{step}", start, rank.host - start)
    gpus = [{"id": 0, "name": "NVIDIA A100-SXM4-40GB", "numSms": 108, "computeMajor": 8, "computeMinor": 0}]
    for number, rank in enumerate(ranks):
        job = {"distributedInfo": {"rank": number, "world_size": count}, "deviceProperties": gpus}
        (folder / f"{number}.json").write_text(json.dumps(job | {"traceEvents": rank.events}))
    return [price(read(folder / f"{number}.json")) for number in range(count)], sum(r.work_us for r in ranks)


@pytest.mark.parametrize("seed", range(12))
def test_groups_add_up_and_have_calls_and_no_saving_exceeds_its_time(seed, tmp_path):
    captures, work_us = random_job(random.Random(seed), seed % 8 + 1, tmp_path)

    def reduce(request):
        digest = Digest()
        for capture in captures:
            digest.absorb(Digest.of(capture, request, None))
        return digest

    result = summarise_with(reduce, Request(KEYS))
    total = result[Groups].total
    for key, groups in result[Groups].by.items():
        assert sum(group.totals.time_ns for group in groups) == work_us * 1000, key
        assert sum(group.totals.known_flops for group in groups) == total.known_flops, key
        assert sum(group.totals.known_bytes for group in groups) == total.known_bytes, key
        assert all(1 <= group.totals.calls <= group.totals.count for group in groups), key
    for finding in result[Findings]:
        assert 0 <= finding.saving_ns <= finding.concerns_ns <= result.run.scope_ns, finding.id
    for rank in result[Ranks]:
        assert 0 <= (rank.late_start_ns or 0) <= (rank.waiting_ns or 0) <= rank.communication_ns
