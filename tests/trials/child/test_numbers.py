import torch

from pyprof.nvtx.patching import Patches
from pyprof.trials.child.numbers import NumberLog
from pyprof.trials.child.samples import fingerprint


def test_a_loss_is_noted_once_and_without_a_scalers_factor():
    weight = torch.tensor(3.0, requires_grad=True)
    with Patches() as patches:
        log = NumberLog(patches)
        torch.amp.GradScaler("cpu").scale(weight * 2).backward()
        (weight * 5).backward()
        torch.autograd.backward([weight * 7])
    assert log.finish().losses == [6, 15, 21]


def test_a_batchs_fingerprint_follows_its_values_and_not_its_layout():
    images = torch.arange(4 * 3 * 16 * 16.0).reshape(4, 3, 16, 16)
    usual = fingerprint({"images": images, "names": ["a"]})
    assert fingerprint({"images": images.to(memory_format=torch.channels_last), "names": ["a"]}) == usual
    assert fingerprint({"images": images.flip(0), "names": ["a"]}) != usual
    assert fingerprint({"images": images, "names": ["b"]}) != usual
