"""Run with shapes only, by test_ops.py. Each part is a layer; what a script can see is asserted here."""

import copy
import pickle

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import pyprof

GPU = torch.device("cuda", 0)

with pyprof.layer("placing"):
    assert torch.cuda.is_available() and "H100" in torch.cuda.get_device_name()
    host = torch.ones(1000)
    placed = [host.cuda(), host.to(0), host.to("cuda:0", torch.half), torch.tensor([1], device="cuda")]
    placed += [placed[0].new_zeros(2), placed[0] + 1, torch.cuda.FloatTensor(2), copy.deepcopy(placed[0])]
    placed += [torch.zeros(2, device=torch.cuda.current_device())]
    with torch.device("cuda"):
        placed += [torch.tensor(1.0), nn.Linear(2, 2).weight]
    assert [tensor.device for tensor in placed] == [GPU] * len(placed)
    assert not host.is_cuda and not placed[0].cpu().is_cuda and placed[0].sum().item() == 1000
    assert not torch.zeros_like(placed[0], device="cpu").is_cuda
    assert torch.device(0) == GPU == pickle.loads(pickle.dumps(GPU)) and isinstance(GPU, torch.device | None)
    assert nn.LazyLinear(3).cuda()(placed[0]).shape == (3,)


def shifted(values, host: torch.device):
    return values + torch.ones_like(values) + torch.tensor(1.0, device=host).to(torch.device("cpu"))


@torch.library.custom_op("tour::filled", mutates_args=())
def filled(size: int, device: torch.device) -> torch.Tensor:
    return torch.ones(size, device=device)


with pyprof.layer("scripted"):
    assert torch.jit.script(shifted)(placed[0], host.device).is_cuda

with pyprof.layer("huge"):
    assert nn.Linear(1 << 18, 1 << 18).weight.nbytes == 1 << 38

with pyprof.layer("autocast"), torch.autocast("cuda"):
    linear = nn.Linear(64, 32, bias=False).cuda()
    rows = torch.randn(8, 64, device="cuda")
    outputs = [linear.forward(rows), linear.forward(rows)]
    wide = [outputs[0].softmax(-1), outputs[0].sum(), outputs[0].exp(), F.layer_norm(outputs[0], (32,))]
    assert outputs[0].dtype is torch.float16 and {each.dtype for each in wide} == {torch.float32}

query = torch.randn(2, 4, 128, 64, device="cuda", requires_grad=True)
half = query.detach().half().requires_grad_()
with pyprof.layer("flash"):
    F.scaled_dot_product_attention(half, half, half).sum().backward()
with pyprof.layer("efficient"):
    F.scaled_dot_product_attention(query, query, query).sum().backward()
with pyprof.layer("inference"), torch.inference_mode():
    F.scaled_dot_product_attention(half, half, half, torch.ones(128, 128, dtype=torch.bool, device="cuda"))

with pyprof.layer("image"):
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Dropout(), nn.RMSNorm(30)).cuda()
    net.forward(torch.randn(4, 3, 32, 32, device="cuda")).sum().backward()

with pyprof.layer("recurrent"):
    packed = nn.utils.rnn.pack_padded_sequence(torch.randn(5, 3, 16, device="cuda"), [5, 3, 2])
    result = nn.LSTM(16, 32).cuda().forward(packed)[0].data
    assert result.shape == (10, 32)
    result.sum().backward()

with pyprof.layer("checkpoint"):
    checkpoint(torch.sigmoid, query, use_reentrant=True).sum().backward()

with pyprof.layer("values"):
    loss = result.sum()
    assert torch.isfinite(loss) and not loss.isnan().any()  # finite
    print(loss, f"{loss:.2f}", result.detach().cpu().numpy().mean())  # printed
    is_low = 2 * loss.item() < 1  # compared
    torch.zeros((result > 0).sum())  # counted
    assert result[torch.arange(10, device="cuda") < 4].shape == (4, 32)
    unfinished = torch.ones(2, dtype=torch.long) & ~(result[0, :2].isnan() | torch.tensor(True))
    assert unfinished.max() == 0  # finished

torch.cuda.random.set_rng_state(torch.cuda.random.get_rng_state())
assert torch.cuda.memory.max_memory_allocated() >= torch.cuda.memory_allocated() > 0

start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
with torch.cuda.stream(torch.cuda.Stream()):
    start.record()
    end.record()
torch.cuda.synchronize()
start.elapsed_time(end)  # timed
