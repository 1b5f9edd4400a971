"""A step is the same to the recorder, to the reader of its notes, and to the reader of a plain trace."""

import pytest
import torch
from torch import nn

from pyprof.nvtx.collectors.recorders import Recorder
from pyprof.nvtx.collectors.torch_profiler import TorchCollector
from pyprof.nvtx.patches.step_finder import StepFinder
from pyprof.parse.reading import read
from pyprof.prof.pricing import price

TURNS = 7
MARK = 2 * 3 * 5 * 7  # the FLOPs of `mark`


def mark():
    torch.ones(3, 5) @ torch.ones(5, 7)


def learn(model):
    loss = model(torch.ones(2, model.in_features)).sum()
    mark()
    loss.backward()


def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)


def two_in_turn():
    models = nn.Linear(4, 6), nn.Linear(6, 2)
    optimizers = list(map(sgd, models))
    for _ in range(TURNS):
        for model, optimizer in zip(models, optimizers, strict=True):
            learn(model)
            optimizer.step()


def two_back_to_back():
    model = nn.Linear(4, 4)
    optimizers = [torch.optim.SGD([each], lr=0.01) for each in model.parameters()]
    for _ in range(TURNS):
        learn(model)
        for optimizer in optimizers:
            optimizer.step()


def accumulation():
    optimizer = sgd(model := nn.Linear(4, 4))
    for _ in range(TURNS):
        for _ in range(3):
            learn(model)
        optimizer.step()


def one_unused():
    optimizer, _unused = sgd(model := nn.Linear(4, 4)), sgd(nn.Linear(2, 2))
    for _ in range(TURNS):
        learn(model)
        optimizer.step()


def made_anew():
    for _ in range(TURNS):
        learn(model := nn.Linear(4, 4))
        sgd(model).step()


def in_backward():
    model = nn.Linear(4, 4)
    for each in model.parameters():
        optimizer = torch.optim.SGD([each], lr=0.01)
        each.register_post_accumulate_grad_hook(lambda _, optimizer=optimizer: optimizer.step())
    for _ in range(TURNS):
        learn(model)


def overflowing():
    optimizer, scaler = sgd(model := nn.Linear(4, 4)), torch.amp.GradScaler("cpu")
    for turn in range(TURNS):
        optimizer.zero_grad()
        loss = model(torch.ones(2, 4)).sum() * (torch.inf if turn in (0, 3, 4) else 1.0)
        mark()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()


def inference():
    encoder, decoder = nn.Linear(4, 4), nn.Sequential(nn.Sequential(nn.Linear(4, 4)))
    encoder(torch.ones(2, 4))
    for _ in range(TURNS):
        decoder(torch.ones(2, 4))
        mark()


@pytest.fixture
def run(tmp_path):
    """As `pyprof run` does it. Gives how many marks each step has."""

    def marks_by_step(program, **window):
        recorder = Recorder(TorchCollector(tmp_path / "t.json", None), marks_steps=bool(window), **window)
        finder = StepFinder(recorder.step, writes_notes=not window)
        torch.compiler.reset()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(nn.Module, "_call_impl", nn.Module._call_impl)
            step = torch.optim.SGD.step
            patch.setattr(torch.optim.SGD, "step", step.__wrapped__ if hasattr(step, "hooked") else step)
            finder.watch()
            recorder.begin()
            try:
                program()
            finally:
                recorder.finish()
                finder._optimizer_patches.close()
                finder._model_patches.close()
        return marks_in(tmp_path / "t.json")

    return marks_by_step


def marks_in(trace):
    rows = price(read(trace)).work
    return dict(rows.filter(rows["flops"] == MARK).group_by("step").len().rows())


@pytest.mark.parametrize(
    ("program", "marks"),
    [
        (two_in_turn, 2),
        (two_back_to_back, 1),
        (accumulation, 3),
        (one_unused, 1),
        (made_anew, 1),
        (in_backward, 1),
        (overflowing, 1),
        (inference, 1),
    ],
)
def test_a_step_is_one_turn_of_the_loop_with_and_without_a_window(run, program, marks):
    assert run(program) == dict.fromkeys(range(TURNS), marks)
    assert run(program, skip=3, steps=2) == {3: marks, 4: marks}


@pytest.mark.parametrize("window", [{}, {"skip": 1, "steps": 2}, {"skip": 3, "steps": 2}])
def test_looking_for_steps_makes_nothing_compile_again(run, window):
    graphs = []
    model = torch.compile(nn.Sequential(nn.Linear(4, 4)), backend=lambda graph, _: graphs.append(1) or graph)

    def program():
        for _ in range(TURNS):
            model(torch.ones(2, 4))
            mark()

    assert (set(run(program, **window).values()), len(graphs)) == ({1}, 1)


@pytest.mark.parametrize(("program", "marks"), [(two_in_turn, 2), (two_back_to_back, 1), (accumulation, 3)])
def test_and_in_a_plain_trace(tmp_path, program, marks):
    with torch.profiler.profile(record_shapes=True) as profiler:
        program()
    profiler.export_chrome_trace(str(tmp_path / "plain.json"))
    assert marks_in(tmp_path / "plain.json") == dict.fromkeys(range(TURNS), marks)
