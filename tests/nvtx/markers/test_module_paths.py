"""Naming many modules. The work is counted, not timed."""

import pytest
import torch
from torch import nn

from pyprof.nvtx import private
from pyprof.nvtx.markers.module_paths import ModulePaths


def block():
    return nn.Sequential(nn.ReLU())


def appended(paths, count):
    model = nn.ModuleDict({"made": nn.ModuleList(), "head": nn.ReLU()})
    for _ in range(count):
        model["made"].append(new := block())
        known = paths.learn([model, new, new[0]])
    assert known.name == (f"made.{count - 1}.0", "ReLU")


def on_the_fly(paths, count):
    model = nn.Sequential(*(block() for _ in range(count)))
    for _ in range(count):
        assert paths.learn([model, nn.ReLU()]).name[0] == "Sequential"


def many_models(paths, count):
    models = [block() for _ in range(count)]
    names = [paths.learn([model, model[0]]).name[0] for model in models]
    assert names[:2] + names[-1:] == ["0", "Sequential#2.0", f"Sequential#{count}.0"]


@pytest.mark.parametrize("program", [appended, on_the_fly, many_models])
def test_ten_times_the_modules_take_about_ten_times_the_work(monkeypatch, program):
    children, looks = private.own_children, []
    monkeypatch.setattr(private, "own_children", lambda module: looks.append(1) or children(module))
    program(ModulePaths(), 100)
    few = len(looks)
    program(ModulePaths(), 1000)
    assert len(looks) - few < 12 * few


def test_a_module_that_replaces_an_early_one_is_found():
    paths, model = ModulePaths(), nn.Sequential(*(block() for _ in range(100)))
    paths.learn([model])
    model[3][0] = nn.Tanh()
    assert paths.learn([model, model[3][0]]).name == ("3.0", "Tanh")


class Rotary(nn.Module):
    def forward(self, x):
        return x.neg().sin().cos()


class Borrower(nn.Module):
    def __init__(self, shared):
        super().__init__()
        self.hidden = [shared]

    def forward(self, x):
        return self.hidden[0](x)


def test_a_module_outside_the_model_is_looked_for_once_a_call_and_takes_each_callers_path(
    marked, monkeypatch
):
    shared, learn, searches = Rotary(), ModulePaths.learn, []
    model, x = nn.Sequential(Borrower(shared), Borrower(shared)), torch.ones(1)
    monkeypatch.setattr(ModulePaths, "learn", lambda *args: searches.append(1) or learn(*args))
    for is_attached in (False, True):
        model(x)
        if not is_attached:
            assert len(searches) == 2
            model[0].rotary = shared
    assert [each.marker.path for each in marked.ops("aten::cos")] == ["0", "1", "0.rotary", "0.rotary"]
