"""Run with shapes only, by test_fusion.py. Each part is a layer."""

import copy

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import pyprof

ROWS, WIDTH, HIDDEN, WORDS = 4096, 1024, 4096, 32768


def data(*shape, dtype=torch.bfloat16, learns=False):
    return torch.empty(shape, dtype=dtype, device="cuda", requires_grad=learns)


def rms_norm(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))


x, scale, gradient = data(ROWS, WIDTH), data(WIDTH), data(ROWS, WIDTH)
gated = Gated().to("cuda", torch.bfloat16)
gated.forward(x)


@torch.compile
def chain(x):
    return (x * 2 + 1).tanh().relu()


with pyprof.layer("chain"):
    chain(x)
with pyprof.layer("norm"):
    torch.compile(rms_norm)(x, scale)
with pyprof.layer("graphed"):
    torch.compile(mode="reduce-overhead")(rms_norm)(x, scale)
with pyprof.layer("other back end"):
    torch.compile(lambda x: x.sin().cos(), backend="eager")(x)
with pyprof.layer("returned"):
    torch.compile(lambda x: (sine := x.sin(), sine.cos()))(x)


@torch.compiler.disable
def left_alone(x):
    return x.exp().neg()


with pyprof.layer("disabled"):
    torch.compile(lambda x: left_alone(x.sin().cos()).abs().sqrt())(x)


@torch.compile
def reading(x):
    doubled = x * 2
    return (doubled / doubled.max().item()).relu()


with pyprof.layer("read"):
    reading(x)

with pyprof.layer("gated"):
    wrapped = torch.compile(gated)
    wrapped(x).backward(gradient)
assert all(name.startswith("_orig_mod.") for name in copy.deepcopy(wrapped).state_dict())
gated.zero_grad()

with pyprof.layer("in place"):
    gated.compile()
    gated(x).backward(gradient)
gated.zero_grad()

with pyprof.layer("checkpoint"):
    torch.compile(lambda x: checkpoint(gated.forward, x, use_reentrant=False))(x).backward(gradient)
gated.zero_grad()

head, labels = data(WORDS, WIDTH, learns=True), data(ROWS, dtype=torch.long)
with pyprof.layer("loss"):
    torch.compile(lambda x: F.cross_entropy(F.linear(x, head).float(), labels))(x).backward()

query, key = (nn.Linear(WIDTH, WIDTH, bias=False).cuda() for _ in range(2))
wide = data(ROWS, WIDTH, dtype=torch.float32)
with pyprof.layer("casts"), torch.autocast("cuda"), torch.no_grad():
    torch.compile(lambda x: (query(x), key(x)))(wide)

norm = nn.BatchNorm2d(64).cuda()
image = data(32, 64, 56, 56, dtype=torch.float32)
with pyprof.layer("batch norm"), torch.no_grad():
    torch.compile(lambda image: norm(image).relu())(image)


convolution = nn.Conv2d(64, 64, 3, padding=1).cuda()
with pyprof.layer("convolution"), torch.no_grad():
    torch.compile(convolution)(image)


def block(x, scale, square, wide):
    """That of the corpus's `triton-mi300` trace."""
    normed = rms_norm(x, scale)
    heads = [(normed @ square).unflatten(-1, (16, 128)).transpose(1, 2) for _ in range(3)]
    x = x + F.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2) @ square
    normed = rms_norm(x, scale)
    return x + (F.silu(normed @ wide) * (normed @ wide)) @ wide.T


operands = data(8, 4096, 2048), data(2048), data(2048, 2048), data(2048, 8192)
with pyprof.layer("block"):
    torch.compile(block)(*operands)


def activations(x):
    return F.silu(gated.gate(x)) * gated.up(x) @ gated.down.weight.T


compiled_activations = torch.compile(activations)
for name, function in (("eager memory", activations), ("compiled memory", compiled_activations)):
    with pyprof.layer(name):
        function(x).backward(gradient)
    gated.zero_grad()
    x.neg()
