"""The model of torch.compile's fusion against real Inductor, which plans for a CPU much as it does for a GPU.

python benchmarks/fusion.py

For the forward and backward pass of each model, it compares the kernels that are generated, the bytes that they move,
and the bytes that are saved for the backward pass. Inductor's kernels are planned, but not built or run.
"""

import json
import logging
import subprocess
import sys
from unittest import mock

MIB = 2**20


def cases(device):
    """Each one's name, model, and a function that gives its loss."""
    import torch
    import transformers as hf
    from torch import nn
    from torch.nn import functional as F

    def data(*shape):
        return torch.randn(shape, device=device, requires_grad=True)

    tokens = torch.randint(2000, (8, 128), device=device)
    sizes = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 2000}
    gpt = {"n_embd": 256, "n_layer": 2, "n_head": 4, "vocab_size": 2000, "use_cache": False}
    gpt |= dict.fromkeys(("attn_pdrop", "resid_pdrop", "embd_pdrop"), 0.0)
    still = dict.fromkeys(("hidden_dropout_prob", "attention_probs_dropout_prob"), 0.0)
    language_models = {
        "Llama": hf.LlamaForCausalLM(hf.LlamaConfig(**sizes, intermediate_size=704, use_cache=False)),
        "GPT-2": hf.GPT2LMHeadModel(hf.GPT2Config(**gpt)),
        "BERT, eager attention": hf.BertForMaskedLM(
            hf.BertConfig(**sizes, **still, intermediate_size=1024, attn_implementation="eager")
        ),
    }
    for name, model in language_models.items():
        model.to(device, torch.bfloat16 if name == "Llama" else torch.float32)
        yield name, model, lambda model=model: model(tokens, labels=tokens).loss

    layers = [(nn.Conv2d(32, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32), nn.SiLU()) for _ in range(3)]
    net = nn.Sequential(*(layer for group in layers for layer in group)).to(
        device, memory_format=torch.channels_last
    )
    image = data(16, 32, 32, 32).detach().contiguous(memory_format=torch.channels_last)
    yield "convolutions with batch norm", net, lambda: (net(image) + image).relu().mean()

    mlp = nn.Sequential(
        nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Dropout(), nn.Linear(1024, 256)
    )
    rows = data(1024, 256)
    yield "MLP with dropout", mlp.to(device), lambda: F.mse_loss(mlp(rows) + rows, rows.detach().sin())


def measure_inductor():
    import torch
    from torch._inductor import async_compile, config, metrics

    torch._logging.set_logs(inductor_metrics=True)
    logging.getLogger("torch._inductor.compile_fx.__inductor_metrics").addFilter(lambda record: False)
    # Without these, it would search the compiler's abilities, and rewrite plain attention as a fused op.
    config.cpp.vec_isa_ok, config.pattern_matcher, config.force_disable_caches = False, False, True
    figures = {}
    for name, model, loss in cases("cpu"):
        metrics.reset()
        weights, saved = {each.data_ptr() for each in model.parameters()}, {}

        def note(tensor, saved=saved):
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        def fill_with_zeros(*buffers):  # so that indices stay in range
            for buffer in buffers:
                buffer.data.zero_()

        with mock.patch.object(async_compile.AsyncCompile, "cpp_pybinding", return_value=fill_with_zeros):
            with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
                result = torch.compile(loss)()
            result.backward()
        moved = [4 * count for node, count in metrics.nodes_num_elem if count and not node.is_extern()]
        figures[name] = len(moved), sum(moved), sum(size for at, size in saved.items() if at not in weights)
    print(json.dumps(figures))


def pretend():
    import torch

    import pyprof

    weight = torch.randn(8, 8, device="cuda", requires_grad=True)
    (weight @ weight).sum().backward()  # cuBLAS takes its workspaces now, outside what is measured.
    for name, model, loss in cases("cuda"):
        for kind, function in (("eager", loss), ("modelled", torch.compile(loss))):
            with pyprof.layer(f"{kind} {name}"):
                function().backward()
            model.zero_grad()


def predicted():
    import polars as pl

    from pyprof.pretend.protocol import ALLOCATION, Extent
    from pyprof.pretend.running import Script, run_with_shapes
    from pyprof.pretend.tables.launches import counted_launches, unpacked
    from pyprof.pretend.tables.rows import priced_launches
    from pyprof.prof.hardware.devices import target_devices
    from pyprof.prof.options import PricingOptions

    (gpu,) = target_devices(["H100 SXM"])
    run = run_with_shapes(Script(__file__, ("pretend",), Extent(seconds=600)), gpu)
    work = priced_launches(run, counted_launches(run, __file__), __file__, gpu, PricingOptions()).work
    events = unpacked(run.allocations, ALLOCATION).filter(pl.col("on_gpu") == 1)
    for (layer,), rows in work.filter(pl.col("layer") != "[]").group_by("layer"):
        first, backward = rows["correlation"][0], rows.filter(phase="backward")["correlation"][0]
        forward = events.filter(pl.col("launches_before").is_between(first, backward, "left"))
        saved = forward.filter(pl.col("bytes").first().over("block") > 0)["bytes"].sum()
        # Inductor leaves these to libraries.
        fusible = rows.filter(
            ~pl.col("category").is_in(["gemm", "conv", "attention"]), pl.col("kind") == "kernel"
        )
        yield json.loads(layer)[0], (len(fusible), fusible["bytes"].sum(), saved)


def main():
    real = subprocess.run([sys.executable, __file__, "inductor"], check=True, stdout=subprocess.PIPE).stdout
    ours = dict(predicted())
    print(f"{'':30}{'':10}{'kernels':>8}{'MiB moved':>11}{'MiB saved':>11}")
    for name, figures in json.loads(real.splitlines()[-1]).items():
        rows = {"eager": ours[f"eager {name}"], "modelled": ours[f"modelled {name}"], "Inductor": figures}
        for kind, (kernels, moved, saved) in rows.items():
            print(f"{name:30}{kind:10}{kernels:8}{moved / MIB:11.1f}{saved / MIB:11.1f}")


if __name__ == "__main__":
    {"inductor": measure_inductor, "pretend": pretend, "all": main}[sys.argv[1] if sys.argv[1:] else "all"]()
