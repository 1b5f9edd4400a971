"""Predictions for many GPUs against published runs, and what a large one costs.

python benchmarks/many_gpus.py SHARED {mpt,llama,resnet,cost} [--cache FOLDER] [--rows 0 1 2]

Each setting's run on the pretend GPU is kept in the cache, so a new model of times is scored without them.
Some of the rows are in the fit, as docs/many-gpus.md says.
Empty the cache after a change to the pretend GPU. Llama's float8 rows need torchao.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import polars as pl

from pyprof.analysis.schedule.activity import measure_activity
from pyprof.model.device import Device
from pyprof.model.tables import Capture
from pyprof.pretend.protocol import Extent, Run
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.pretend.tables.linking import linked
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.hardware.ranges import (
    BETWEEN_NODES,
    HOST,
    IN_A_NODE,
    OVERLAP,
    TimeRange,
    range_of,
    time_by_kind,
)
from pyprof.prof.options import PricingOptions

HERE = Path(__file__).parent
SECOND_STEP = Extent(skip=1, steps=1, seconds=0)
THIRD_STEP = Extent(skip=2, steps=1, seconds=0)  # DDP rebuilds its buckets in the second.
MOST_SECONDS, MOST_BYTES = 60, 2e9
_LLAMA_GPUS = {"A100 80GB": "A100 SXM4 80GB", "H200": "H200 SXM"}
_CHECKPOINTING = {"none": "none", "full": "full", "selective layer": "layer"}  # Any other is by op.
_OFF = (None, "no", "not stated")


class Row(NamedTuple):
    name: str
    gpu: str
    script: Script
    step_ms: float
    memory_gib: float | None = None


def table(shared: Path, name: str) -> list[dict[str, Any]]:
    return pl.read_csv(shared / "corpus" / "runs" / f"{name}.tsv", separator="\t").to_dicts()


def mpt_rows(shared: Path) -> Iterator[Row]:
    for row in table(shared, "mpt-fsdp"):
        sizes = [
            str(row[key]) for key in ("width", "heads", "layers", "length", "micro_batch", "accumulation")
        ]
        options = (row["options"] or "").split()
        network = 1600 if "A100" in row["device"] else None
        path = str(shared / "tools" / "mpt_model.py")
        script = Script(path, (*sizes, *options), SECOND_STEP, gpus=row["gpus"], network_gbit_per_s=network)
        yield Row(" ".join([row["model"], *sizes[3:], *options]), row["device"], script, row["step_ms"])


def resnet_rows(shared: Path) -> Iterator[Row]:
    for row in table(shared, "resnet50"):
        if row["gpus"] > 1:
            path, arguments = str(shared / "tools" / "resnet_model.py"), (str(row["batch"]), row["precision"])
            script = Script(path, arguments, THIRD_STEP, gpus=row["gpus"])
            yield Row(" ".join(arguments), row["device"], script, row["step_ms"])


def llama_options(row: dict[str, Any]) -> list[str]:
    """The rows of 2025 have a compiled loss and a fused optimizer, which torchtitan had made its defaults."""
    is_of_2025 = row["gpu"] == "H200" or (row["compile"] == "yes" and row["memory_gib"] is None)
    options = [f"--model={row['model']}", f"--length={row['seq']}", f"--batch={row['local_batch']}"]
    options += [f"--tp={row['tp']}", f"--checkpointing={_CHECKPOINTING.get(row['checkpointing'], 'op')}"]
    chosen = {
        "--compile": row["compile"] == "yes",
        "--compile-loss": is_of_2025,
        "--fused": is_of_2025,
        "--async-tp": row["other"] == "async TP",
        "--float8=rowwise": row["float8"] == "rowwise",
        "--float8=tensorwise": row["float8"] in ("yes", "tensorwise"),
        "--float8-all-gather": row["float8"] == "yes",
    }
    return options + [option for option, is_on in chosen.items() if is_on]


def llama_rows(shared: Path) -> Iterator[Row]:
    for row in table(shared, "llama-torchtitan"):
        if row["pp"] == row["cp"] == 1:
            script = Script(
                str(HERE.parent / "examples" / "llama.py"),
                tuple(llama_options(row)),
                SECOND_STEP,
                gpus=row["gpus"],
            )
            step_ms = 1000 * row["seq"] * row["local_batch"] / row["tp"] / row["tokens_per_s_gpu"]
            name = (
                f"{row['model']} {row['seq']}x{row['local_batch']} tp{row['tp']} {row['checkpointing'][-5:]}"
            )
            name += "".join(
                f" {key}={row[key]}" for key in ("compile", "float8", "other") if row[key] not in _OFF
            )
            gpu = _LLAMA_GPUS.get(row["gpu"], str(HERE / "h100-500w.yaml"))
            yield Row(name, gpu, script, step_ms, row["memory_gib"])


def cached_run(script: Script, device: Device, cache: Path) -> Run:
    """These scripts act alike on every GPU that has flash attention, and ResNet-50 on all."""
    key = repr((Path(script.path).name, script.arguments, script.world_on(device)))
    kept = cache / f"{Path(script.path).stem}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.msgpack"
    if not kept.exists():
        run = run_with_shapes(script, device)
        if run.error:
            sys.exit(run.error)
        kept.write_bytes(msgspec.msgpack.encode(run))
    return msgspec.msgpack.decode(kept.read_bytes(), type=Run)


def step_and_range(capture: Capture, device: Device) -> tuple[int, TimeRange]:
    """What `pyprof predict` gives for a capture of one step, without the cost of its findings."""
    (activity,) = measure_activity(capture.work)
    split = activity.split(activity.extent)
    kinds = time_by_kind(capture.work) | {
        BETWEEN_NODES if capture.facts.script.nodes > 1 else IN_A_NODE: split.communication_ns,
        OVERLAP: activity.communication.total - split.communication_ns,
        HOST: split.idle_ns,
    }
    return split.total_ns, range_of(split.total_ns, kinds, device)


def scored(row: Row, cache: Path) -> dict[str, Any]:
    (device,) = target_devices([row.gpu])
    capture = linked(cached_run(row.script, device, cache), row.script, device, PricingOptions())
    step_ns, (low, high, _) = step_and_range(capture, device)
    step_ms = step_ns / 1e6
    result = {"gpu": device.name[:9], "gpus": row.script.gpus, "run": row.name, "measured_ms": row.step_ms}
    result |= {"inside": low <= row.step_ms * 1e6 <= high, "width": high / low}
    result |= {"time": 100 * (step_ms / row.step_ms - 1), "speed": 100 * (row.step_ms / step_ms - 1)}
    if row.memory_gib:  # torchtitan logs the most that was reserved.
        peaks = capture.allocations.select(pl.col("allocated", "reserved").max() / 2**30).row(0, named=True)
        result |= {name: 100 * (peak / row.memory_gib - 1) for name, peak in peaks.items()}
    return result


def score(rows: list[Row], cache: Path) -> None:
    """Errors are in percent of what was measured."""
    results = pl.DataFrame([scored(row, cache) for row in rows], infer_schema_length=None)
    errors = pl.selectors.by_name("time", "speed", "allocated", "reserved", require_all=False)
    summary = [pl.len(), errors.abs().mean().name.prefix("mean "), errors.abs().max().name.prefix("most ")]
    summary.append(pl.col("time").mean().alias("bias"))
    summary += [pl.col("inside").sum(), pl.col("width").max()]
    options = {"tbl_rows": -1, "tbl_cols": -1, "tbl_width_chars": 200, "fmt_str_lengths": 80}
    with pl.Config(**options, float_precision=2, tbl_formatting="NOTHING", tbl_hide_column_data_types=True):
        print(results, results.group_by("gpu", maintain_order=True).agg(summary), results.select(summary))


def cost(shared: Path) -> None:
    """The whole command with its defaults, for a 70B model on 512 GPUs."""
    model = [shared / "tools" / "mpt_model.py", "8192", "64", "80", "2048", "8", "1", "checkpoint"]
    command = [
        sys.executable,
        "-m",
        "pyprof",
        "predict",
        "--json",
        "--on",
        "H100 SXM",
        "--gpus",
        "512",
        *model,
    ]
    started = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        answer = json.load(process.stdout)
        _, _, usage = os.wait4(process.pid, 0)
    seconds, cpu_seconds = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    size = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"a step of {answer['step_ns'] / 1e9:.2f} s, predicted in {seconds:.0f} s ({cpu_seconds:.0f} s of CPU)"
    )
    print(f"the larger of its two processes took {size / 1e9:.2f} GB")
    if seconds > MOST_SECONDS or 2 * size > MOST_BYTES:
        sys.exit(f"that is over {MOST_SECONDS} s or {MOST_BYTES / 1e9:g} GB")


if __name__ == "__main__":
    tables = {"mpt": mpt_rows, "llama": llama_rows, "resnet": resnet_rows}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shared", type=Path)
    parser.add_argument("part", choices=[*tables, "cost"])
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "pyprof-many-gpus"))
    parser.add_argument("--rows", type=int, nargs="+", help="only those, counted from 0")
    arguments = parser.parse_args()
    if arguments.part == "cost":
        cost(arguments.shared)
    else:
        arguments.cache.mkdir(parents=True, exist_ok=True)
        every = list(tables[arguments.part](arguments.shared))
        score([every[row] for row in arguments.rows or range(len(every))], arguments.cache)
