"""How much recording slows a launch-bound step, against torch.profiler with shapes and against no recording.

    python benchmarks/step_time.py [--rounds N] [--only NAME ...] [--commands]

In each round, pyprof records steps 5 to 19 in one process, and torch.profiler in another, which has nothing of
pyprof in it. They take turns at going first. Times are the mean step that each tool's trace gives, and the table
has the medians of the rounds.

A window is so short that a shared machine can double it, so many rounds are needed. To make them cheap, both
processes are forked from one that has imported torch, and pyprof's runs what `pyprof run` would start.
With --commands, each is a command of its own instead, `pyprof run` included.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

SKIP, STEPS = 5, 15


def tiny_layers(trains):
    import torch

    model = torch.nn.Sequential(
        *(torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU()) for _ in range(120))
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01) if trains else None
    batch = torch.ones(8, 16)

    def loop(end_step):
        for _ in range(SKIP + STEPS + 1):
            with torch.set_grad_enabled(trains):
                loss = model(batch).sum()
            if optimizer:
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            end_step()

    return loop


def generation(by_token):
    import torch
    import transformers

    config = transformers.LlamaConfig(
        vocab_size=1000, hidden_size=64, intermediate_size=128, num_hidden_layers=4, num_attention_heads=4
    )
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.ones(1, 8, dtype=torch.long)

    def generate(tokens, **options):
        model.generate(prompt, min_new_tokens=tokens, max_new_tokens=tokens, pad_token_id=0, **options)

    def tokens(end_step):
        generate(SKIP + STEPS + 2, logits_processor=[lambda _, scores: (end_step(), scores)[1]])

    def calls(end_step):
        for _ in range(SKIP + STEPS):
            generate(8)
            end_step()

    return tokens if by_token else calls


CASES = {
    "train": ("120 tiny layers, training", lambda: tiny_layers(True)),
    "infer": ("120 tiny layers, inference", lambda: tiny_layers(False)),
    "token": ("generate(), a step for each token", lambda: generation(True)),
    "generate": ("generate() of 8 tokens, by pyprof.profile", lambda: generation(False)),
}


def program(case, tool, trace):
    import torch

    loop = CASES[case][1]()
    if tool == "torch":
        with torch.profiler.profile(
            record_shapes=True,
            schedule=torch.profiler.schedule(wait=SKIP - 1, warmup=1, active=STEPS, repeat=1),
            on_trace_ready=lambda done: done.export_chrome_trace(trace),
        ) as profiler:
            loop(profiler.step)
    elif tool == "profile":
        import pyprof

        with pyprof.profile(trace, skip=SKIP, steps=STEPS) as recording:
            loop(recording.step)
    else:
        loop(lambda: None)


def as_command(case, tool, trace):
    run = []
    if tool == "run":
        run = ["-m", "pyprof", "run", "--skip", str(SKIP), "--steps", str(STEPS), "-o", trace]
    subprocess.run(
        [sys.executable, *run, __file__, "--program", case, tool, trace], check=True, capture_output=True
    )


def as_fork(case, tool, trace):
    process = multiprocessing.get_context("forkserver").Process(target=in_fork, args=(case, tool, trace))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"{case} failed under {tool}; --commands runs it as a command")


def in_fork(case, tool, trace):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if tool != "run":
        program(case, tool, trace)
        return
    from pyprof.cli import launch

    plan = {"collector": "torch", "output": trace, "skip": SKIP, "steps": STEPS, "is_module": False}
    sys.argv[1:] = [json.dumps({**plan, "target": __file__, "arguments": ["--program", case, tool, trace]})]
    launch.main()


def measure(case, start, ours_first):
    """Mean steps in ms: ours, torch.profiler's and unrecorded; then the share of op time priced and with a line."""
    import polars as pl

    import pyprof

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tools = "profile" if case == "generate" else "run", "torch"
        traces = {tool: str(Path(folder, f"{tool}.json")) for tool in tools}
        for tool in tools if ours_first else reversed(tools):
            start(case, tool, traces[tool])
        profiles = [pyprof.load(trace) for trace in traces.values()]
        ours, theirs = (profile.summary().to_dict() for profile in profiles)
        rows = profiles[0].rows
    steps = ours["step_time"], theirs["step_time"], ours["unrecorded_step_time"]
    explained = rows.filter((pl.col("basis") != "none") & pl.col("line").is_not_null())
    means_ms = [step and step["mean_ns"] / 1e6 for step in steps]
    return *means_ms, explained["duration"].sum() / rows["duration"].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--only", choices=CASES, nargs="+", default=CASES)
    parser.add_argument("--commands", action="store_true", help="start every process anew")
    parser.add_argument("--program", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.program:
        program(*args.program)
        return
    os.environ["OMP_NUM_THREADS"] = "1"
    imported = ["torch", "torch._dynamo", "torch._inductor"]  # optimizers and the profiler import these
    if {"token", "generate"} & set(args.only):
        imported.append("transformers.models.llama.modeling_llama")
    multiprocessing.set_forkserver_preload(imported)
    start = as_command if args.commands else as_fork
    print("| Case | Unrecorded | torch.profiler | pyprof | Ratio | Middle half | Priced, with a line |")
    print("|---" * 7 + "|")
    for case in args.only:
        rounds = [measure(case, start, number % 2 == 0) for number in range(args.rounds)]
        ours, theirs, unrecorded = (
            statistics.median(filter(None, each)) for each in list(zip(*rounds, strict=True))[:3]
        )
        ratios = sorted(each[0] / each[1] for each in rounds)
        quarter = len(ratios) // 4
        print(
            f"| {CASES[case][0]} | {unrecorded:.1f} ms | {theirs:.1f} ms | {ours:.1f} ms "
            f"| {statistics.median(ratios):.2f} | {ratios[quarter]:.2f} to {ratios[-1 - quarter]:.2f} "
            f"| {min(each[3] for each in rounds):.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
