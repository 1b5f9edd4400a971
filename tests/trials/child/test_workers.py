import random

import msgspec
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset

from pyprof.nvtx.patching import Patches
from pyprof.trials.child.workers import watch_workers
from pyprof.trials.protocol import Fetch

SHIFTS = random.Random(0)


class Jitter:
    def __init__(self):
        self.generator = np.random.default_rng(0)


class Noisy(Dataset):
    def __init__(self):
        self.transforms, self.unused = [Jitter()], torch.Generator()

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return self.transforms[0].generator.random() + SHIFTS.random() + torch.rand(())


def test_workers_tell_which_generators_they_draw_the_same_numbers_from(tmp_path):
    with Patches() as patches:
        watch_workers(patches, tmp_path / "log")
        list(DataLoader(Subset(Noisy(), [0, 1]), num_workers=2, multiprocessing_context="fork"))
    one, other = msgspec.json.Decoder(Fetch).decode_lines((tmp_path / "log").read_bytes())
    assert {name: state == other.generators[name] for name, state in one.generators.items()} == {
        "dataset.dataset.transforms[0].generator": True,
        "SHIFTS": True,
        "torch.default_generator": False,  # torch seeds it for each worker
    }
    assert not one.knows_workers  # though torch's own collation has asked
