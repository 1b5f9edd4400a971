"""Trains a Llama on random tokens with FSDP, and optionally tensor parallelism, in the way that torchtitan does.

pyprof predict --on "H100 SXM" --gpus 64 examples/llama.py --model llama3-70b --tp 8 --checkpointing full
torchrun --nproc-per-node 8 examples/llama.py --model llama3-8b --checkpointing op

--float8 needs torchao.
"""

import argparse
import os
from collections import Counter
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, distributed, nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Replicate, Shard, parallel
from torch.nn import functional
from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

HEAD = 128


class Size(NamedTuple):
    width: int
    layers: int
    key_heads: int
    hidden: int
    vocabulary: int


SIZES = {
    "tiny": Size(1024, 2, 8, 2048, 4096),
    "llama2-13b": Size(5120, 40, 40, 13824, 32000),
    "llama2-70b": Size(8192, 80, 8, 28672, 32000),
    "llama3-8b": Size(4096, 32, 8, 14336, 128256),
    "llama3-70b": Size(8192, 80, 8, 28672, 128256),
}
linear = partial(nn.Linear, bias=False)


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(width))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.float()
        return (wide * (wide.pow(2).mean(-1, keepdim=True) + 1e-5).rsqrt()).type_as(x) * self.weight


def rotated(x: Tensor, turns: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns[:, None]).flatten(-2).type_as(x)


class Attention(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.query, self.out = linear(size.width, size.width), linear(size.width, size.width)
        self.key, self.value = (linear(size.width, size.key_heads * HEAD) for _ in range(2))

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        query, key, value = (each(x).unflatten(-1, (-1, HEAD)) for each in (self.query, self.key, self.value))
        query, key, repeats = rotated(query, turns), rotated(key, turns), query.size(2) // key.size(2)
        key, value = (
            each[:, :, :, None].expand(-1, -1, -1, repeats, -1).flatten(2, 3) for each in (key, value)
        )
        heads = (each.transpose(1, 2) for each in (query, key, value))
        return self.out(
            functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)
        )


class FeedForward(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.gate, self.up = linear(size.width, size.hidden), linear(size.width, size.hidden)
        self.down = linear(size.hidden, size.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(functional.silu(self.gate(x)) * self.up(x))


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm1, self.attention = Norm(size.width), Attention(size)
        self.norm2, self.feed_forward = Norm(size.width), FeedForward(size)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x), turns)
        return x + self.feed_forward(self.norm2(x))


class Llama(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.vocabulary, size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.layers))
        self.norm, self.output = Norm(size.width), linear(size.width, size.vocabulary)

    def forward(self, tokens: Tensor, turns: Tensor) -> Tensor:
        x = self.tokens(tokens)
        for block in self.blocks:
            x = block(x, turns)
        return self.output(self.norm(x))


def use_float8(model: Llama, options: argparse.Namespace) -> None:
    from torchao.float8 import Float8LinearConfig, convert_to_float8_training

    if options.float8 == "rowwise":
        config = Float8LinearConfig.from_recipe_name("rowwise")
    else:
        config = Float8LinearConfig(enable_fsdp_float8_all_gather=options.float8_all_gather)
    convert_to_float8_training(model.blocks, config=config)


def split_tensors(model: Llama, mesh: DeviceMesh, sends_float8: bool) -> None:
    """The products are split by column or row, and everything between them by position in the sequence."""
    columns, rows, gather = parallel.ColwiseParallel, parallel.RowwiseParallel, parallel.PrepareModuleInput
    ends = {
        "tokens": rows(input_layouts=Replicate(), output_layouts=Shard(1)),
        "norm": parallel.SequenceParallel(),
        "output": columns(input_layouts=Shard(1), output_layouts=Shard(-1), use_local_output=False),
    }
    parallel.parallelize_module(model, mesh, ends)
    if sends_float8:
        from torchao.float8 import float8_tensor_parallel as narrow

        columns, rows = narrow.Float8ColwiseParallel, narrow.Float8RowwiseParallel
        gather = narrow.PrepareFloat8ModuleInput
    for block in model.blocks:
        plan = {
            **{name: parallel.SequenceParallel() for name in ("norm1", "norm2")},
            "attention": gather(input_layouts=(Shard(1), None), desired_input_layouts=(Replicate(), None)),
            "feed_forward": gather(input_layouts=(Shard(1),), desired_input_layouts=(Replicate(),)),
            **{f"attention.{name}": columns() for name in ("query", "key", "value")},
            **{f"feed_forward.{name}": columns() for name in ("gate", "up")},
            **{name: rows(output_layouts=Shard(1)) for name in ("attention.out", "feed_forward.down")},
        }
        parallel.parallelize_module(block, mesh, plan)


def keep_dear_results() -> tuple:
    """Attention, reductions across GPUs, float8's maxima and every other product are not computed again."""
    products: Counter[bool] = Counter()

    def policy(context, op, *args, **kwargs) -> CheckpointPolicy:
        is_kept = any(part in op.name() for part in ("_scaled_dot_product", "reduce_scatter"))
        if op is torch.ops.aten.mm.default:
            products[context.is_recompute] += 1
            is_kept = products[context.is_recompute] % 2 == 1
        is_kept |= op is torch.ops.aten.max.default
        return CheckpointPolicy.MUST_SAVE if is_kept else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


def build(options: argparse.Namespace) -> Llama:
    mesh = init_device_mesh(
        "cuda", (distributed.get_world_size() // options.tp, options.tp), mesh_dim_names=("data", "tensor")
    )
    with torch.device("meta"):
        model = Llama(SIZES[options.model])
    if options.float8:
        use_float8(model, options)
    if options.tp > 1:
        split_tensors(model, mesh["tensor"], options.float8 == "tensorwise")
    if options.async_tp:
        from torch._inductor import config

        config._micro_pipeline_tp = True
    shard = partial(
        fully_shard, mesh=mesh["data"], mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    )
    for number, block in enumerate(model.blocks):
        if options.checkpointing == "op":
            block = checkpoint_wrapper(block, context_fn=keep_dear_results, preserve_rng_state=False)
        elif options.checkpointing == "full" or (options.checkpointing == "layer" and number % 2):
            block = checkpoint_wrapper(block, preserve_rng_state=False)
        model.blocks[number] = torch.compile(block) if options.compile else block
        # The backward pass would gather the last block again at once.
        shard(model.blocks[number], reshard_after_forward=number + 1 < len(model.blocks))
    shard(model, reshard_after_forward=False)
    model.to_empty(device="cuda")
    for parameter in model.parameters():
        nn.init.constant_(parameter, 0.01)
    return model


def loss_of(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def train(options: argparse.Namespace) -> None:
    model = build(options)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-4, foreach=not options.fused, fused=options.fused)
    loss_function = torch.compile(loss_of) if options.compile_loss else loss_of
    angles = torch.outer(torch.arange(options.length), 500_000 ** -(torch.arange(0, HEAD, 2) / HEAD))
    turns = torch.polar(torch.ones_like(angles), angles).cuda()
    for _ in range(options.steps):
        tokens = torch.randint(
            SIZES[options.model].vocabulary, (options.batch, options.length), device="cuda"
        )
        optimizer.zero_grad()
        with parallel.loss_parallel() if options.tp > 1 else nullcontext():
            loss_function(model(tokens, turns), tokens).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        if options.float8_all_gather:
            from torchao.float8 import precompute_float8_dynamic_scale_for_fsdp

            precompute_float8_dynamic_scale_for_fsdp(model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", choices=SIZES, default="llama3-8b")
    parser.add_argument("--length", type=int, default=8192, help="tokens in a sequence")
    parser.add_argument("--batch", type=int, default=1, help="sequences for each replica")
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--tp", type=int, default=1, help="GPUs among which each product is split")
    parser.add_argument("--async-tp", action="store_true", help="overlap their collectives; needs --compile")
    parser.add_argument("--checkpointing", choices=("none", "layer", "op", "full"), default="none")
    parser.add_argument("--compile", action="store_true", help="compile each block")
    parser.add_argument("--compile-loss", action="store_true")
    parser.add_argument("--fused", action="store_true", help="use the fused optimizer")
    parser.add_argument("--float8", choices=("tensorwise", "rowwise"))
    parser.add_argument("--float8-all-gather", action="store_true", help="FSDP gathers float8 weights")
    arguments = parser.parse_args()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl")
    train(arguments)
    distributed.destroy_process_group()
