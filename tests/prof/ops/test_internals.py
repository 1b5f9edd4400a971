import pytest

from pyprof.prof.ops.internals import is_torchs_own


@pytest.mark.parametrize(
    "op",
    [
        "_coalesce",
        "CompiledFunctionBackward",
        "torch::autograd::CppNode<Lookup>",
        "fbgemm::bounds_check_indices",
    ],
)
def test_torchs_ops(op):
    assert is_torchs_own(op)


@pytest.mark.parametrize(
    "op", ["mylib::mm", "MyFunctionBackward", "torchvision::nms", "flash_attn::_flash_attn_forward"]
)
def test_other_peoples_ops(op):
    assert not is_torchs_own(op)
