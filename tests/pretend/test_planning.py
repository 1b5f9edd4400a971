"""The answers for a job, and the table of its settings, against arithmetic by hand."""

import json

import pytest

import pyprof
from pyprof.cli.main import main
from pyprof.pipeline import pretending
from pyprof.pretend.running import run_with_shapes

VOCABULARY, WIDTH, LENGTH, PASSES = 32768, 2048, 1024, 2
PEAKS = {"H100 SXM": 989e12, "L4": 121e12}  # dense bfloat16, from NVIDIA's data sheets
TRAINING = f"""
import argparse, torch
from torch.utils.checkpoint import checkpoint
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=2)
batch = parser.parse_known_args()[0].batch_size
assert batch % 2 == 0, "the batch must be even"

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words = torch.nn.Embedding({VOCABULARY}, {WIDTH}).requires_grad_(False)
        self.first, self.second = (torch.nn.Linear({WIDTH}, {WIDTH}, bias=False) for _ in range(2))
        self.head = torch.nn.Linear({WIDTH}, {VOCABULARY}, bias=False)
    def forward(self, text):
        x = self.first(self.words(text[:, :-1]))
        x = checkpoint(lambda x: self.second(x).sin(), x, use_reentrant=False)
        return torch.nn.functional.cross_entropy(self.head(x).flatten(0, 1), text[:, 1:].flatten())

def main():
    model = Model().cuda()
    optimizer = torch.optim.Adam(each for each in model.parameters() if each.requires_grad)
    for _ in range(5):
        for _ in range({PASSES}):
            with torch.autocast("cuda", torch.bfloat16):
                loss = model(torch.randint({VOCABULARY}, (batch, {LENGTH + 1}), device="cuda"))
            loss.backward()
        optimizer.step(), optimizer.zero_grad()
main()
"""
TRAINED = 2 * WIDTH**2 + WIDTH * VOCABULARY
# Two FLOPs for each weight in the forward pass, and four in the backward. The first layer's input needs no gradient.
FLOPS_OF_A_TOKEN = 6 * TRAINED - 2 * WIDTH**2


@pytest.fixture(scope="module")
def earlier_runs():
    return {}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = tmp_path_factory.mktemp("job") / "train.py"
    path.write_text(TRAINING)
    return str(path)


@pytest.fixture
def runs(earlier_runs, monkeypatch):
    """The arguments of each run that was asked for. The tests share their runs, as each starts torch."""
    asked = []

    def run(script, device):
        asked.append(script.arguments)
        batch = script.arguments[script.arguments.index("--batch-size") + 1]
        if batch == "1000":
            raise KeyboardInterrupt
        key = batch, device.name == "T4"
        if key not in earlier_runs:
            earlier_runs[key] = run_with_shapes(script, device)
        return earlier_runs[key]

    monkeypatch.setattr(pretending, "run_with_shapes", run)
    return asked


def test_each_setting_has_its_speed_utilisation_and_cost(script, runs):
    prices = {"H100 SXM": 30, "L4": 0.5}
    view = pyprof.predict(script, on=list(PEAKS), sweep={"batch_size": [16, 128]}, price=prices)
    assert runs == [("--batch-size", "16"), ("--batch-size", "128")]
    rows = view.to_dict()["settings"]
    for row in rows:
        seconds, samples = row["step_ns"] / 1e9, PASSES * int(row["swept"]["batch_size"])
        tokens, cost = samples * LENGTH, prices[row["device"]] * seconds / 3600
        assert row["step_range_ns"][0] < row["step_ns"] < row["step_range_ns"][1]
        assert row["samples_per_second"] == pytest.approx(samples / seconds)
        assert row["tokens_per_second"] == pytest.approx(tokens / seconds)
        assert row["mfu"] == pytest.approx(
            tokens * FLOPS_OF_A_TOKEN / seconds / PEAKS[row["device"]], rel=1e-3
        )
        assert row["cost"]["thousand_steps"] == pytest.approx(1000 * cost)
        assert row["cost"]["billion_tokens"] == pytest.approx(1e9 * cost / tokens)
    assert [(row["fits"], row["marks"]) for row in rows] == [
        (True, []),
        (True, ["largest", "fastest"]),
        (True, ["largest", "cheapest"]),
        (False, []),
    ]
    assert view.settings["fits"].to_list() == [True, True, True, False]


def test_memory_by_kind(script, runs):
    view = pyprof.predict(script, "--batch-size", 16, on="L4")
    record = view.to_dict()
    kinds = record["memory_by_kind"]
    assert kinds["parameter"] == 4 * (TRAINED + VOCABULARY * WIDTH)
    assert (kinds["gradient"], kinds["optimizer"]) == (4 * TRAINED, 8 * TRAINED)
    assert kinds["activation"] > 4 * 16 * LENGTH * VOCABULARY  # the logarithms of the softmax
    assert sum(kinds.values()) == record["total_bytes"] == record["peak_bytes"] + kinds["context"]
    explained = dict(view.result.memory("kind").groups.select("name", "bytes").rows())
    assert all(
        explained[kind] == kinds[kind] for kind in ("parameter", "gradient", "optimizer", "activation")
    )


def test_a_setting_that_fails_has_its_reason_and_the_page_has_the_table(script, runs, tmp_path, capfd):
    page = tmp_path / "page.html"
    options = [
        "--on",
        "H100 SXM",
        "--on",
        "T4",
        "--price",
        "2",
        "--sweep",
        "batch-size=7,16",
        "-o",
        str(page),
    ]
    assert main(["predict", *options, script]) == 0
    out, err = capfd.readouterr()
    table = out.partition("Fastest")[0].splitlines()[1:]
    text = " ".join(" ".join(table).split())
    assert "the batch must be even" in text and "does not support bfloat16" in text and "yes *$" in text
    assert max(map(len, table)) <= 80 and "predicting 4 of 4" in err
    assert "H100 SXM, batch-size=16" in page.read_text() and "Predicted step" in page.read_text()


def test_what_was_done_before_an_interruption_is_kept(script, runs, capfd):
    assert main(["predict", "--json", "--on", "L4", "--sweep", "batch-size=16,1000", script]) == 130
    record = json.loads(capfd.readouterr().out)
    done, left = record["settings"]
    assert record["step_ns"] == done["step_ns"] > 0 and "interrupted" in left["failure"]


def test_an_argument_that_changes_nothing_and_a_stated_count(script, runs):
    with pytest.warns(UserWarning, match="--sweep views changed nothing"):
        view = pyprof.predict(script, "--batch-size", 16, on="L4", sweep="views=2,4", samples="96/views")
    assert view.settings.select("samples_per_step", "tokens_per_step").rows() == [(48, None), (24, None)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gpus 0", "not a positive whole number"),
        ("--gpus 8 --network -1", "network's speed"),
        ("--price free", "the price of one GPU"),
        ("--price T4=1", "not among those of --on"),
        ("--price 1 --price 2", "one for each --on"),
        ("--tokens batch*2", "a product of numbers and of gpus"),
        ("--sweep a=1 --sweep a=2", "given twice"),
        ("--fix everything", "name a finding"),
        ("--gpus 1,2 -o step.parquet", "only one setting"),
        ("-o step.txt", "must end in .html"),
    ],
)
def test_a_bad_value_is_refused_before_anything_runs(script, runs, cli, options, message):
    done = cli("predict", "--on", "L4", *options.split(), script)
    assert (done.returncode, runs) == (2, []) and message in done.stderr


def test_a_trace_has_a_cost_but_no_other_number_of_gpus(cli, corpus):
    trace = corpus / "kineto/ddp-train-a100.json.gz"
    assert "--gpus needs a script" in cli("predict", "--gpus", 8, trace).stderr
    record = json.loads(cli("predict", "--json", "--price", 2, "--samples", "32*gpus", trace).stdout)
    seconds = record["step_ns"] / 1e9
    assert record["samples_per_gpu_second"] == pytest.approx(32 / seconds)
    assert record["cost"]["million_samples"] == pytest.approx(2 / 3600 * seconds * 1e6 / 32)


SHARED_BATCHES = """
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
torch.distributed.init_process_group("nccl")
mesh = init_device_mesh("cuda", (4, 2), mesh_dim_names=("data", "tensor"))
model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, bias=False) for _ in range(2))).cuda().bfloat16()
parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
fully_shard(model, mesh=mesh["data"])
optimizer = torch.optim.SGD(model.parameters())
for _ in range(3):
    model(torch.randn(16384, 4096, device="cuda", dtype=torch.bfloat16)).sum().backward()
    optimizer.step(), optimizer.zero_grad()
"""


def test_tensor_parallel_ranks_share_a_batch_and_every_gpu_is_paid_for(tmp_path):
    (tmp_path / "job.py").write_text(SHARED_BATCHES)
    record = pyprof.predict(tmp_path / "job.py", on="H100 SXM", gpus=8, price=3).to_dict()
    seconds = record["step_ns"] / 1e9
    assert (record["gpus"], record["samples_per_step"]) == (8, 4 * 16384)
    assert record["samples_per_gpu_second"] == pytest.approx(8192 / seconds)
    assert record["model_flops"] == 5 * (2 * 8192 * 4096**2)  # The input needs no gradient.
    assert record["cost"]["thousand_steps"] == pytest.approx(1000 * 8 * 3 * seconds / 3600)
    assert 0 < record["exposed_communication_ns"] <= record["communication_ns"]
    assert record["memory_by_kind"]["parameter"] == 2 * 2 * 4096**2 / 8
