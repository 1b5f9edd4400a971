"""Each patch, on scripts that use only torch."""

import random
import textwrap

import pytest
import torch

from pyprof.fixes.patches.listing import PATCHES

pytestmark = pytest.mark.filterwarnings("ignore:.*(Anomaly Detection|worker processes|multi-threaded)")

HEAD = """
import gc
import torch
from torch import nn
from torch.optim import AdamW
from torch.utils.data import DataLoader, TensorDataset

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, x):
        runs.append(torch.is_autocast_enabled("cpu"))
        return x + self.conv(x).relu()

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(Block() for _ in range(2))
        self.head = nn.Linear(64, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x.view(len(x), -1))

runs, result = [], []
X, Y = torch.randn(6, 4, 4, 4), torch.randn(6, 1)
data = TensorDataset(X, Y)
"""
TRAINING = """
torch.autograd.set_detect_anomaly(True)
loader = DataLoader(data, 2)
model = Net().to("cpu")
optimizer = AdamW(model.parameters(), 1e-2, weight_decay=0.5)
for step, (x, y) in enumerate(loader):
    optimizer.zero_grad(set_to_none=False)
    loss = nn.functional.mse_loss(model(x), y)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    result.append(loss.item())
    if step >= 0:
        gc.collect(0)
"""
ON_A_CPU = [
    ("workers", 1),
    "fused-optimizer",
    "gradients-to-none",
    "no-anomaly-detection",
    "no-gc-collect",
    "channels-last",
    "checkpoint",
    "autocast",
]


def script(body):
    return HEAD + textwrap.dedent(body)


@pytest.mark.parametrize("name", ON_A_CPU, ids=str)
def test_a_patch_does_what_its_edit_does(both_ways, run, name):
    patched = both_ways(script(TRAINING), name)
    tolerance = 0.05 if name == "autocast" else 1e-5
    assert patched["result"] == pytest.approx(run(script(TRAINING))["result"], rel=tolerance)


def test_patches_combine_in_any_order(both_ways):
    orders = [ON_A_CPU, ON_A_CPU[::-1], random.Random(0).sample(ON_A_CPU, len(ON_A_CPU))]
    first, *others = (both_ways(script(TRAINING), *order) for order in orders)
    assert all((other["result"], other.edited) == (first["result"], first.edited) for other in others)
    assert first["loader"].num_workers == 1 and first["loader"].batch_size == 2
    assert first["optimizer"].defaults.items() >= {"fused": True, "lr": 1e-2, "weight_decay": 0.5}.items()
    assert first["model"].blocks[0].conv.weight.is_contiguous(memory_format=torch.channels_last)
    assert first["runs"] == [True] * 12  # two blocks, three steps, and all once more in the backward pass


def test_a_look_changes_nothing_and_says_what_would_apply(run):
    looked = run(script(TRAINING), *PATCHES, look_only=True)
    assert looked["result"] == run(script(TRAINING))["result"]
    assert looked["loader"].num_workers == 0 and looked["runs"] == [False] * 6
    would_apply = {name for name, status in looked.statuses.items() if status == "applied"}
    assert would_apply == {"workers", "compile", *ON_A_CPU[1:]}
    assert looked.outcomes["tf32"].reason == "the model is not on a GPU"


def test_undoing_leaves_torch_as_it_was(run):
    owners = (torch.nn.Module, torch.Tensor, torch.optim.AdamW, torch.utils.data.DataLoader, torch.autocast)
    run(script(TRAINING))  # Torch wraps an optimizer's step at its first use.
    before = [dict(vars(owner)) for owner in owners]
    run(script(TRAINING), *ON_A_CPU)
    assert [dict(vars(owner)) for owner in owners] == before


@pytest.mark.parametrize(
    "making",
    [
        "loader = DataLoader(data, 2, False, None, None, 0)",
        "options = {'num_workers': 0, 'batch_size': 2}\nloader = DataLoader(data, **options)",
        "loader = DataLoader(\n    data,  # (é\n    batch_size=(2)  # two\n)",
        "import functools\nloader = functools.partial(DataLoader, batch_size=2)(data)",
        "class Own(DataLoader):\n"
        "    def __init__(self, size, **rest):\n"
        "        super().__init__(data, size, **rest)\n"
        "loader = Own(2, num_workers=0)",
        "class Own(DataLoader):\n"
        "    def __init__(self):\n"
        "        DataLoader.__init__(self, data, 2, False, None, None, 0)\n"
        "loader = Own()",
        "class Own(DataLoader):\n    pass\nloader = Own(data, 2)",
        "loader, other = [DataLoader(data, size) for size in (2, 3)]",
    ],
)
def test_ways_to_make_a_loader(both_ways, making):
    ran = both_ways(script(f"{making}\nresult = loader.num_workers, loader.batch_size"), ("workers", 3))
    assert ran["result"] == (3, 2) and ran["loader"].persistent_workers


def test_workers_do_not_persist_where_the_dataset_changes_by_epoch(both_ways):
    body = """
        class Changing(TensorDataset):
            def set_epoch(self, epoch): ...
        result = DataLoader(torch.utils.data.Subset(Changing(X), [0])).persistent_workers
    """
    assert both_ways(script(body), ("workers", 2))["result"] is False


@pytest.mark.parametrize(
    ("making", "form"),
    [
        ("torch.optim.SGD([{'params': model.parameters(), 'lr': 0.1}], momentum=0.9, foreach=True)", "fused"),
        ("torch.optim.Adam(each for each in model.parameters())", "fused"),
        ("torch.optim.Adagrad(model.named_parameters(), fused=False)", "fused"),
        ("torch.optim.RMSprop(params=model.parameters())", "foreach"),
        ("Logged(model.parameters())", "fused"),
    ],
)
def test_ways_to_make_an_optimizer_that_resumes(both_ways, run, making, form):
    body = f"""
        class Logged(AdamW):
            def __init__(self, parameters):
                super().__init__(parameters, lr=0.01)
            def step(self):
                return super().step()
        def make(model):
            return {making}
        model = Net()
        optimizer = make(model)
        if RESUMES:
            optimizer.load_state_dict(torch.load("saved.pt"))
        for _ in range(2):
            model(X).sum().backward()
            optimizer.step()
        result = optimizer.param_groups[0]["{form}"], model.head.bias.item()
    """
    torch.save(run(script(body.replace("RESUMES", "False")))["optimizer"].state_dict(), "saved.pt")
    resuming = script(body.replace("RESUMES", "True"))
    ran = both_ways(resuming, "fused-optimizer")
    assert ran["result"] == (True, pytest.approx(run(resuming)["result"][1], rel=1e-5))
    assert {int(state.get("step", 4)) for state in ran["optimizer"].state.values()} == {4}


@pytest.mark.parametrize(
    ("body", "name", "reason"),
    [
        (
            "class Own(AdamW):\n    def step(self): ...\nOwn(Net().parameters())",
            "fused-optimizer",
            "of its own",
        ),
        ("AdamW(Net().parameters(), differentiable=True)", "fused-optimizer", "differentiable"),
        ("torch.optim.LBFGS(Net().parameters())", "fused-optimizer", "no optimizer"),
        ("Net().double()(X.double())", "autocast", "float64"),
        ("nn.Linear(4, 4)(X)", "channels-last", "no convolution"),
        ("nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))(X)", "checkpoint", "no list of repeated blocks"),
        ("nn.Linear(4, 4)(X)", "compile", "single layers"),
        ("Net()(X).sum().backward()", "no-grad", "uses gradients"),
        ("DataLoader(data)", "pin-memory", "no GPU"),
        ("pass", "workers", "no DataLoader"),
        ("pass", "bucket-view", "does not use DDP"),
    ],
)
def test_a_patch_that_cannot_apply_says_why(run, monkeypatch, body, name, reason):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    outcome = run(script(body), name).outcomes[name]
    assert (outcome.status, outcome.edits) == ("can't apply", ()) and reason in outcome.reason


@pytest.mark.parametrize(
    "calling",
    [
        "out = model(X)  # plain\nresult = out.detach().numpy().tolist()",
        "result = nn.BCELoss()(model(X).sigmoid(), Y.sigmoid()).item()",
        "result = [model(x[None]).detach().numpy().item() for x in X]",
        "a = 1; out = model(X); result = out.detach().numpy().tolist()",
        "def f():\n\treturn model(\n\t\tX,\n\t)\nresult = f().detach().numpy().tolist()",
        "tail = nn.Linear(1, 1)\nresult = tail(model(X)).detach().numpy().tolist()",
        "if model(X).detach().numpy().any():\n    result = 1",
        "class Pair(Net):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x), 3\n"
        "out, three = Pair()(X)\n"
        "result = out.detach().numpy().tolist(), three",
        "class Named(Net):\n"
        "    def forward(self, x):\n"
        "        return {'scores': [super().forward(x)]}\n"
        "out = Named()(X)\n"
        "result = out['scores'][0].detach().numpy().tolist()",
    ],
)
def test_ways_to_call_a_model_and_use_its_output(both_ways, calling):
    source = script(f"model = Net()\n{calling}")
    assert all(both_ways(source, "autocast")["runs"])
    assert all(both_ways(source, "autocast", "no-grad")["runs"])


@pytest.mark.parametrize(
    "calling",
    [
        "with torch.autocast('cpu'):\n    Net()(X)",
        "class Own(Net):\n    @torch.autocast('cpu')\n    def forward(self, x):\n        return self.head(x)\n"
        "model = Own()\nfor _ in range(2):\n    model(torch.ones(64))",
        "Net().bfloat16()(X.bfloat16())",
    ],
)
def test_autocast_that_is_on_already(run, calling):
    assert run(script(calling), "autocast").statuses == {"autocast": "already on"}


def test_float16_scales_the_loss_and_clips_the_true_gradients(both_ways, run):
    source = script(TRAINING).replace("detect_anomaly(True)", "detect_anomaly(False)")
    source = source.replace("    loss.backward()", "    (loss * 1e-9).backward()").replace("0.1)", "1e-7)")
    source += "result.append(model.head.weight.grad.norm().item())"
    ran = both_ways(source, ("autocast", "float16"))
    assert "loss_scaler.unscale_(optimizer)" in ran.edited
    assert ran["result"] == pytest.approx(run(source)["result"], rel=0.05, abs=0)


@pytest.mark.parametrize(
    "making",
    [
        "def build():\n    return Net().train()\nmodel = build()",
        "model, other = Net(), Net()",
        "model = Net()\nif True:\n    model.blocks[1] = Block()",
        "models = {}\nmodels['a'] = Net(); model = models['a']",
        "import copy\nmodel = copy.deepcopy(Net())",
        "class Whole(nn.Module):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.parts = nn.Sequential(Net())\n"
        "whole = Whole()\nmodel = whole.parts[0]",
    ],
)
def test_ways_to_make_a_model(both_ways, making):
    ran = both_ways(script(f"{making}\nresult = model(X).tolist()"), "channels-last")
    assert ran["model"].blocks[1].conv.weight.stride(1) == 1


@pytest.mark.parametrize(
    "switch",
    [
        "with torch.autograd.detect_anomaly(check_nan=False):",
        "with torch.autograd.set_detect_anomaly(mode=True):",
        "torch.set_anomaly_enabled(True)\nif True:",
    ],
)
def test_ways_to_detect_anomalies(both_ways, switch):
    body = f"{switch}\n    result = torch.is_anomaly_enabled()"
    assert both_ways(script(body), "no-anomaly-detection")["result"] is False


def test_a_collection_that_runs_once_is_kept(run):
    assert run(script("gc.collect(0)"), "no-gc-collect").statuses == {"no-gc-collect": "already on"}


@pytest.fixture
def graphs(monkeypatch):
    """What torch.compile captures, with a back end that takes no time."""
    captured, real = [], torch.compile

    def backend(graph, inputs):
        captured.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=backend))
    yield captured
    torch.compiler.reset()


@pytest.mark.parametrize("making", ["Net()", "nn.Sequential(Block(), Block())"])
def test_compile_captures_the_model_and_keeps_its_keys(both_ways, run, graphs, making):
    body = f"""
        import copy
        model = {making}
        result = model(X).tolist(), list(model.state_dict())
        twin = copy.deepcopy(model)
    """
    source = script(body).replace('runs.append(torch.is_autocast_enabled("cpu"))', "")
    ran = both_ways(source, "compile", "channels-last", "autocast")
    assert ran["result"][1] == run(source)["result"][1]
    assert graphs and all(
        sum("conv2d" in str(node.target) for node in each.graph.nodes) == 2 for each in graphs
    )
    assert ran["twin"].forward.__self__ is ran["twin"]


@pytest.mark.parametrize("making", ["Net()", "nn.Sequential(Block(), Block())"])
def test_a_script_that_calls_forward_itself(both_ways, run, graphs, making):
    source = script(f"model = {making}\nresult = [model.forward(X).tolist() for _ in range(2)]")
    source = source.replace("runs.append", "bool")
    assert "torch.bfloat16)(model.forward)(X)" in both_ways(source, "autocast").edited
    assert "model.forward = " in both_ways(source, "compile").edited and graphs
    together = run(source, "compile", "autocast")
    assert together["result"] == run(together.edited)["result"] != run(source)["result"]


@pytest.mark.parametrize(
    ("making", "names"),
    [
        ("Net()", ["channels-last", "fused-optimizer"]),
        ("Net().to(memory_format=torch.channels_last)", ["fused-optimizer"]),
    ],
)
def test_a_fused_optimizer_never_gets_state_in_another_layout(run, making, names):
    body = """
        model = MAKING
        optimizer = AdamW(model.parameters(), 0.1)
        if RESUMES:
            optimizer.load_state_dict(torch.load("saved.pt"))
        for _ in range(2):
            model.blocks[0](X).square().sum().backward()
            optimizer.step()
        result = model.blocks[0].conv.weight.flatten().tolist()
    """
    first = run(script(body.replace("RESUMES", "False").replace("MAKING", "Net()")))
    torch.save(first["optimizer"].state_dict(), "saved.pt")
    resuming = script(body.replace("RESUMES", "True").replace("MAKING", making))
    ran = run(resuming, *names)
    assert "misread" in ran.outcomes[names[0]].reason
    assert ran["result"] == pytest.approx(run(resuming)["result"], abs=1e-5)


@pytest.mark.parametrize(
    "making",
    [
        "def build(kind):\n    return kind()\nmodel, other = build(Net), build(nn.ReLU)",
        "model = [Net() for _ in range(2)][0]",
        "import copy\nmodel = copy.deepcopy({'net': Net()})['net']",
    ],
)
def test_a_model_that_cannot_be_named_gets_its_edit_in_words(run, making):
    (edit,) = run(script(f"{making}\nmodel(X)"), "checkpoint").edits
    assert not edit.can_paste and "for block in model.blocks" in edit.new


def test_ddp(both_ways, graphs, tmp_path):
    body = """
        from torch.nn.parallel import DistributedDataParallel as DDP
        model = DDP(Net(), find_unused_parameters=True)
        model(X).sum().backward()
        result = model.find_unused_parameters, model.gradient_as_bucket_view, model.module.head.bias.grad.item()
    """
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        ran = both_ways(script(body), "no-unused-search", "bucket-view", "channels-last", "compile")
    finally:
        torch.distributed.destroy_process_group()
    assert ran["result"] == (False, True, 6) and graphs
