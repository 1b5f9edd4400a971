"""`pyprof predict SCRIPT`, as a user meets it."""

import json

import pytest

import pyprof
from pyprof.cli.main import main
from pyprof.cli.predict import with_options_ended

TRAINING = """
import os, pathlib, shutil, sys, numpy, torch
width = int(sys.argv[sys.argv.index("--top") + 1])
model = torch.nn.Linear(width, width, bias=False).cuda()
optimizer, scaler = torch.optim.Adam(model.parameters()), torch.amp.GradScaler()
batches = torch.utils.data.DataLoader(torch.randn(640, width), 64, num_workers=2, pin_memory=True)
os.symlink(os.path.abspath("old"), "latest"), open("latest/kept", "w").write("x"), shutil.rmtree("old")
while True:
    for batch in batches:
        loss = model(batch.cuda()).sum()
        scaler.scale(loss).backward()
        print("loss", loss.item(), file=open("log.txt", "a"))
        scaler.step(optimizer), scaler.update(), optimizer.zero_grad()
        os.makedirs("out/new", exist_ok=True)
        torch.save(model.state_dict(), "out/new/next.pt")
        os.replace("out/new/next.pt", "best.pt")
        model.load_state_dict(torch.load("best.pt"))
        with open("last.pt", "wb") as file:
            torch.save(model, file)
        numpy.save("row.npy", model.weight[0].detach().cpu().numpy())
        pathlib.Path("old/kept").unlink(missing_ok=True)
        print("saved")
"""


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_an_endless_training_loop_that_saves(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old").mkdir()
    for name, text in {
        "train.py": TRAINING,
        "best.pt": "a",
        "last.pt": "b",
        "log.txt": "c",
        "old/kept": "d",
    }.items():
        (tmp_path / name).write_text(text)
    before, width = files_in(tmp_path), 40960
    assert (
        main(
            [
                "predict",
                "--json",
                "--on",
                "H100 SXM",
                "--on",
                "L4",
                "--seconds",
                "0",
                "train.py",
                "--top",
                str(width),
            ]
        )
        == 0
    )
    out, err = capfd.readouterr()
    assert files_in(tmp_path) == before and "saved" in err and "warning" not in err
    h100, l4 = json.loads(out)["devices"]
    groups = {group["name"]: group for group in h100["groups"]}
    assert groups["mm"]["flops"] == 2 * (2 * 64 * width * width)
    assert groups["_foreach_lerp_"]["count"] == 1
    assert h100["measured"] is None and h100["time_ns"] == sum(group["time_ns"] for group in groups.values())
    assert h100["time_ns"] < h100["step_ns"] < l4["step_ns"]
    # The weight, its gradient, Adam's two moments, and the root of the second.
    assert h100["peak_bytes"] == pytest.approx(5 * 4 * width**2, rel=0.01)
    assert l4["memory_bytes"] < l4["peak_bytes"]
    assert {"line": f"{tmp_path}/train.py:12", "reading": "value"} in h100["made_up"]
    assert {"best.pt", "last.pt", "row.npy", "log.txt"} <= set(h100["unwritten"])


def test_a_script_that_names_no_gpu_from_python(tmp_path):
    script = tmp_path / "once.py"
    script.write_text(
        "import sys, torch\n"
        "model = torch.nn.Sequential(torch.nn.Linear(int(sys.argv[1]), 512, bias=False), torch.nn.ReLU())\n"
        "if model(torch.randn(8, 256)).sum() > 0: pass\n"
    )
    with pytest.warns(UserWarning, match="once.py:3: a branch here depends on a made-up value"):
        prediction = pyprof.predict(script, 256, on="T4", by="path", faster="path=0:2")
    assert prediction.groups.filter(name="0").select("flops", "device").rows() == [(2 * 8 * 256 * 512, "T4")]
    assert prediction.result.rows.filter(op="mm")["flops"].to_list() == [2 * 8 * 256 * 512]
    text = " ".join(repr(prediction).split())
    assert "every figure is predicted" in text and "fits the T4's 16 GiB" in text and "once.py:3" in text


def test_an_endless_loop_without_a_model(tmp_path):
    script = tmp_path / "loop.py"
    script.write_text(
        "import torch\na = torch.randn(1024, 1024, device='cuda')\nwhile True: (a @ a).relu()\n"
    )
    groups = pyprof.predict(script, on="L4", seconds=0).groups
    assert groups.select("name", "flops").rows() == [("mm", 2 * 1024**3), ("relu", 1024**2)]


def test_a_shape_that_depends_on_values_is_refused_with_its_line(tmp_path, capfd):
    script = tmp_path / "masked.py"
    script.write_text("import torch\nx = torch.randn(9, device='cuda')\ntry: x[x > 0]\nexcept: pass\n")
    assert main(["predict", "--on", "T4", str(script)]) == 1
    out, err = capfd.readouterr()
    assert not out and "Traceback" not in err
    assert f"{script}:3: the shape that indexing with a mask gives depends on values" in err


@pytest.mark.parametrize(
    ("text", "options", "code", "message"),
    [
        ("1 / 0", ["--on", "T4"], 1, "the script failed"),
        ("import os; os._exit(5)", ["--on", "T4"], 1, "ended with exit code 5"),
        ("pass", ["--on", "T4"], 1, "ran no torch op"),
        (None, ["--on", "T4"], 1, "no such file"),
        ("pass", [], 2, "needs a GPU"),
    ],
)
def test_what_cannot_be_predicted(tmp_path, capfd, text, options, code, message):
    if text:
        (tmp_path / "bad.py").write_text(text)
    assert main(["predict", *options, str(tmp_path / "bad.py")]) == code
    assert message in capfd.readouterr().err.splitlines()[-1]


def test_a_file_of_formulas_is_not_the_script():
    words = ["predict", "--formulas", "mine.py", "train.py", "--json"]
    assert with_options_ended(words) == [*words[:3], "--", *words[3:]]


ATTENTION = """
import torch
net = torch.nn.Linear(512, 512, bias=False).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
tokens = torch.randn(16, 2048, 512, device="cuda")
for step in range(9):
    x = net(tokens)
    loss = ((x @ x.mT).softmax(-1) @ x).sum()
    loss.backward()
    optimizer.step(), optimizer.zero_grad()
    {last}
"""


@pytest.mark.parametrize(("last", "chosen"), [("", []), ("print(loss.item())", ["--skip", 3, "--steps", 4])])
def test_a_scripts_tables_are_a_trace_to_every_command(tmp_path, cli, last, chosen):
    script, tables = tmp_path / "train.py", tmp_path / "step.parquet"
    script.write_text(ATTENTION.format(last=last))
    text = cli("predict", "--on", "H100 SXM", "-o", tables, *chosen, script).stdout
    assert "no-tensor-cores: saves about" in text and "train.py:8" in text

    def record(*words):
        return json.loads(cli(*words, tables, "--json").stdout)

    summary, steps = record("summary"), 4 if chosen else 1
    products = next(group for group in summary["groups"] if group["name"] == "bmm")
    assert products["flops"] == steps * 6 * (2 * 16 * 2048 * 2048 * 512)
    assert summary["fits"] and record("memory")["peak_bytes"] == summary["peak_bytes"]
    assert record("critical")["span_ns"] == summary["span_ns"]
    # The GPU is never idle, so a step gains just what its products do.
    usual_ns = summary["kinds_of_step"][0]["step_ns"]
    assert record("predict")["step_ns"] == pytest.approx(usual_ns, rel=1e-3)
    faster = record("predict", "--faster", "op=bmm:2")
    assert faster["step_ns"] == pytest.approx(usual_ns - products["time_ns"] / steps / 2, rel=1e-3)
    assert faster["measured"] is None
    assert cli("report", tables, "-o", tmp_path / "page.html").returncode == 0
    assert "Predicted" in (tmp_path / "page.html").read_text()
    assert "none was measured" in cli("prof", tables).stderr
    assert "is a prediction itself" in cli("predict", "--on", "L4", tables).stderr
