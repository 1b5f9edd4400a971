"""The patches that need a GPU. A patched script must launch the very ops that the edited one does."""

import numpy as np
import pytest

from pyprof.fixes.patches.editing import paste
from pyprof.model.patch_outcomes import Choice
from pyprof.pretend.protocol import LAUNCH
from pyprof.pretend.running import Script, run_with_shapes
from pyprof.prof.hardware.devices import target_devices

SOURCE = """\
import torch
from torch import nn
from torch.utils.data import DataLoader

def move(tensor, device):
    return tensor.to(device)

model = nn.Sequential(nn.Conv2d(8, 8, 3), nn.Flatten(), nn.Linear(32, 8)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
own_buffer = torch.zeros(8)
for images, labels in DataLoader([(torch.ones(8, 4, 4), 0)] * 6, 2):
    images = images.to("cuda")
    labels = move(labels, "cuda")
    loss = nn.functional.cross_entropy(model(images) + own_buffer.cuda(), labels)
    loss.backward()
    optimizer.step()
    move(loss, "cpu")
    torch.cuda.empty_cache()
"""
ALWAYS = ("pin-memory", "cudnn-benchmark", "no-empty-cache", "fused-optimizer", "channels-last")


def last_step(run):
    numbers = np.frombuffer(run.launches, list(LAUNCH.items()))["call"][run.step_ends[-2] :]
    return [(run.ops[call.op], call.tf32, call.waits) for call in (run.calls[number] for number in numbers)]


@pytest.mark.parametrize(
    ("gpu", "name", "code"),
    [
        ("H100 SXM", "tf32", 'precision("high")'),
        ("V100 SXM2", "autocast", "loss_scaler.step(optimizer)"),
    ],
)
def test_patches_launch_what_their_edits_do(tmp_path, gpu, name, code):
    path, (device,) = tmp_path / "train.py", target_devices([gpu])
    script = Script(str(path), patches=tuple(map(Choice, (*ALWAYS, name))))
    path.write_text(SOURCE)
    patched = run_with_shapes(script, device)
    path.write_text(edited := paste(SOURCE, patched.edits))
    by_hand = run_with_shapes(script, device)

    assert (patched.error, by_hand.error) == (None, None)
    assert {outcome.status for outcome in patched.patches} == {"applied"}, patched.patches
    assert {outcome.status for outcome in by_hand.patches} == {"already on"}, by_hand.patches
    assert code in edited and any("_fused_adamw_" in op for op in patched.ops)
    # A line that also copies from the GPU, or from a buffer of the script's own, must go on waiting.
    assert [line.strip() for line in edited.splitlines() if "non_blocking" in line] == [
        'images = images.to("cuda", non_blocking=True)'
    ]
    assert last_step(patched) == last_step(by_hand) != []
