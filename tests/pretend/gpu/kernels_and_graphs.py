"""Run with shapes only, by test_kernels_and_graphs.py. Each part is a layer."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

import pyprof


def data(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="cuda", requires_grad=True)


data(8, 8) @ data(8, 8)
fused = torch.compile(flex_attention)
for length in (2048, 32768):
    query, documents = data(2, 8, length, 64), torch.arange(length, device="cuda") // 512

    def causal(batch, head, query, key):
        return query >= key

    def within_documents(batch, head, query, key, documents=documents):
        return (query >= key) & (documents[query] == documents[key])

    for hiding in (causal, lambda batch, head, query, key: within_documents(batch, head, query, key)):
        mask = create_block_mask(hiding, None, None, length, length, "cuda")
        with pyprof.layer(f"{'causal' if hiding is causal else 'documents'} {length}"):
            fused(query, query, query, block_mask=mask).sum().backward()

query = data(2, 8, 1024, 64)
with pyprof.layer("unfused"), torch.no_grad():
    flex_attention(query, query, query, score_mod=lambda score, batch, head, i, j: score + i - j)
with pyprof.layer("flash"):
    F.scaled_dot_product_attention(query, query, query).sum().backward()


def narrowed(tensor, dtype=torch.float8_e4m3fn):
    scale = torch.finfo(dtype).max / tensor.abs().max().float().clamp(min=1e-12)
    return (tensor.float() * scale).clamp(-448, 448).to(dtype), scale.reciprocal()


def product(left, right):
    (left, left_scale), (right, right_scale) = narrowed(left.contiguous()), narrowed(right.t().contiguous())
    return torch._scaled_mm(left, right.t(), left_scale, right_scale, out_dtype=torch.bfloat16)


class Float8Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, rows, weight):
        ctx.save_for_backward(rows, weight)
        return product(rows, weight.t())

    @staticmethod
    def backward(ctx, gradient):
        rows, weight = ctx.saved_tensors
        return product(gradient, weight), product(gradient.t(), rows)


rows, weight, gradient = data(4096, 1024), data(2048, 1024), data(4096, 2048).detach()
with pyprof.layer("float8"):
    torch.compile(Float8Linear.apply)(rows, weight).backward(gradient)

convolution = nn.Conv2d(64, 64, 3, padding=1, bias=False).to("cuda", torch.half)
image = data(8, 64, 32, 32, dtype=torch.half)
with pyprof.layer("channels first"):
    convolution.forward(image)
image = image.contiguous(memory_format=torch.channels_last)
with pyprof.layer("channels last"):
    convolution.forward(image)

large = torch.ones(4096, 4096, dtype=torch.bool, device="cuda").tril()
assert large.sum().item() == 4096 * 4097 // 2 and not large.all()

hidden = torch.rand(100, 1000, device="cuda") < 0.15
picked = data(100, 1000, 8)[hidden]
assert len(picked) == hidden.sum() and 14_000 < len(picked) < 16_000
assert torch.cuda.memory_stats()["allocated_bytes.all.current"] == torch.cuda.memory_allocated()

with pyprof.layer("cudnn"), sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
    F.scaled_dot_product_attention(query, query, query).sum().backward()
with pyprof.layer("tf32"):
    torch.set_float32_matmul_precision("high")
    F.linear(*(data(*shape, dtype=torch.float32) for shape in ([64, 64], [64, 64], [64])))
scores = data(50, 2, 30, dtype=torch.float32).log_softmax(-1)
F.ctc_loss(
    scores, torch.ones(2, 9, dtype=torch.long), torch.tensor([50, 40]), torch.tensor([9, 5])
).backward()

table = nn.Embedding(1_000_000, 64, sparse=True, device="cuda")
bags = nn.EmbeddingBag(1_000_000, 64, sparse=True, device="cuda")
looked_up = torch.randint(1_000_000, (256, 10), device="cuda")
for kind in (torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad):
    with pyprof.layer(kind.__name__):
        (table.forward(looked_up).sum() + bags.forward(looked_up).sum()).backward()
        assert table.weight.grad.is_sparse and bags.weight.grad.is_sparse
        updater = kind([table.weight, bags.weight])
        updater.step()
        updater.zero_grad()
del updater

model = nn.Sequential(nn.Linear(1024, 1024, bias=False), nn.ReLU()).to("cuda", torch.bfloat16)
optimizer, graph = torch.optim.SGD(model.parameters(), foreach=True), torch.cuda.CUDAGraph()
with pyprof.layer("graph"), torch.cuda.graph(graph):
    assert torch.cuda.is_current_stream_capturing()
    model(rows.detach()).sum().backward()
    optimizer.step()
for _ in range(5):
    graph.replay()
