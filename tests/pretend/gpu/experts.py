"""Run with shapes only, by test_experts.py. Each way to route tokens to experts is a layer."""

import torch
import transformers
from torch import nn
from torch.nn import functional as F

import pyprof

TOKENS, WIDTH, HIDDEN, EXPERTS, CHOSEN = 4096, 256, 512, 8, 2


def by_mask(experts, x, scores):
    weights, chosen = scores.topk(CHOSEN)
    out = torch.zeros_like(x)
    for number, expert in enumerate(experts):
        mask = chosen == number
        tokens = mask.any(-1)
        if tokens.any():
            out[tokens] += expert(x[tokens]) * weights[mask].unsqueeze(-1)
    return out


def by_where(experts, x, scores):
    weights, chosen = torch.topk(scores, k=CHOSEN, dim=1)
    out, hot = torch.zeros_like(x), F.one_hot(chosen, EXPERTS).permute(2, 1, 0)
    for number, expert in enumerate(experts):
        place, tokens = torch.where(hot[number])
        out.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, place, None])
    return out


def by_counts(experts, x, scores, count=lambda chosen: chosen.bincount(minlength=EXPERTS)):
    weights, chosen = scores.topk(CHOSEN)
    order = chosen.flatten().argsort()
    parts = x[order // CHOSEN].split(count(chosen.flatten()).tolist())
    outputs = torch.cat([expert(part) for expert, part in zip(experts, parts, strict=True)])
    return (outputs[order.argsort()].unflatten(0, (-1, CHOSEN)) * weights.unsqueeze(-1)).sum(1)


def by_histogram(experts, x, scores):
    return by_counts(experts, x, scores, lambda chosen: torch.histc(chosen, EXPERTS, 0, EXPERTS))


def by_gates(experts, x, scores):
    best, chosen = scores.topk(CHOSEN)
    gates = torch.full_like(scores, -torch.inf).scatter(1, chosen, best).softmax(-1)
    out = torch.zeros_like(x)
    for number, expert in enumerate(experts):
        tokens = (gates[:, number] > 0).nonzero().squeeze(1)
        out = out.index_add(0, tokens, expert(x.index_select(0, tokens)) * gates[tokens, number, None])
    return out


def by_sorting(experts, x, scores):
    chosen = scores.argsort(dim=-1, descending=True)[:, :CHOSEN].flatten()
    repeated = x.repeat_interleave(CHOSEN, 0)
    out = torch.empty_like(repeated)
    for number in chosen.unique():
        out[chosen == number] = experts[number](repeated[chosen == number])
    return out * scores.sum()


def by_the_best(experts, x, scores):
    weights, chosen = scores.max(dim=-1)
    ends = chosen.bincount().cpu().numpy().cumsum()
    ordered = x[scores.argmax(-1).argsort()]
    parts = [
        expert(ordered[start:end]) for expert, start, end in zip(experts, [0, *ends], ends, strict=False)
    ]
    return torch.cat(parts) * weights[:, None]


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(EXPERTS))

    def forward(self, route, x):
        return route(self.experts, x, self.router(x).softmax(-1))


mixture, x = Mixture().cuda(), torch.randn(TOKENS, WIDTH, device="cuda", requires_grad=True)
for route in (by_mask, by_where, by_counts, by_histogram, by_gates, by_sorting, by_the_best):
    with pyprof.layer(route.__name__):
        mixture(route, x).sum().backward()

sizes = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 4, "num_key_value_heads": 4}
sizes |= {"vocab_size": 100, "num_experts_per_tok": CHOSEN, "output_router_logits": True}
configs = {
    "Mixtral": transformers.MixtralConfig(**sizes, intermediate_size=HIDDEN, num_local_experts=EXPERTS),
    "Qwen": transformers.Qwen3MoeConfig(**sizes, moe_intermediate_size=HIDDEN, num_experts=EXPERTS),
}
tokens = torch.randint(100, (4, TOKENS // 4), device="cuda")
for name, config in configs.items():
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for implementation in ("eager", "grouped_mm", "batched_mm"):
        model.set_experts_implementation(implementation)
        with pyprof.layer(f"{name} {implementation}"):
            model(tokens, labels=tokens).loss.backward()
with pyprof.layer("Qwen compiled"):
    model.float().set_experts_implementation("grouped_mm")
    torch.compile(model)(tokens, labels=tokens).loss.backward()
