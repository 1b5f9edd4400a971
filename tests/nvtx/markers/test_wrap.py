import math
import types

import pytest
import torch
from torch import nn

import pyprof
from pyprof.model.signature import Signature, Tensor
from tests.nvtx.programs import Cube

VECTOR = Tensor((3,), "float32", (1,))


class Scale(nn.Module):
    def forward(self, x, by: float = 2.0):
        return x * math.sqrt(by)

    @classmethod
    def make(cls, count):
        return [cls() for _ in range(count)]


def test_a_custom_function_forward_and_backward(marked):
    for name in ("forward", "backward", "backward"):
        pyprof.wrap(Cube, name)
    cubed = Cube.apply(torch.ones(3, requires_grad=True))
    cubed.sum().backward()
    forward, backward = marked.one("Cube.forward"), marked.one("Cube.backward")
    assert forward.marker.signature == Signature("Cube.forward", (VECTOR,))
    assert forward.payload == backward.payload == cubed.grad_fn._sequence_nr()
    assert backward.marker.node == "CubeBackward"
    assert marked.ops("aten::pow")[0].around == (forward,)


def test_a_class_an_instance_and_an_extension(marked):
    extension = types.ModuleType("package.extension")
    extension.fused = torch.add
    instance = nn.ReLU()
    for owner, name in ((Scale, "forward"), (Scale, "make"), (instance, "forward"), (extension, "fused")):
        pyprof.wrap(owner, name)
    x = torch.ones(3)
    assert extension.fused(instance(Scale.make(1)[0](x, by=4.0)), x).tolist() == [3, 3, 3]
    assert [each.marker.signature for each in marked.ops() if "::" not in each.op] == [
        Signature("Scale.make", (1,)),
        Signature("Scale.forward", (VECTOR,), (("by", 4.0),)),
        Signature("ReLU.forward", (VECTOR,)),
        Signature("extension.fused", (VECTOR, VECTOR)),
    ]
    assert marked.one("Scale.forward").marker.path == "Scale"
    pyprof.shutdown()
    assert extension.fused is torch.add
    assert "forward" not in vars(instance)


def test_a_wrapped_module_can_be_scripted_traced_and_compiled(marked):
    pyprof.wrap(Scale, "forward")
    x = torch.ones(3)
    compiled = torch.compile(Scale(), backend="eager", fullgraph=True)
    for version in (torch.jit.script(Scale()), torch.jit.trace(Scale(), x), compiled):
        assert torch.equal(version(x), x * math.sqrt(2))


def test_what_cannot_be_wrapped(listener):
    with pytest.raises(AttributeError, match="missing"):
        pyprof.wrap(Scale, "missing")
    with pytest.raises(TypeError, match="not callable"):
        pyprof.wrap(math, "pi")
