import threading
import weakref

import torch

from pyprof.nvtx import private
from pyprof.nvtx.collectors.live_objects import live_objects


def test_beside_a_thread_the_walk_finds_every_frames_tensors_and_keeps_none(monkeypatch):
    monkeypatch.setattr(private, "FREES_TENSORS_SAFELY", False)
    has_made, leave, addresses = threading.Event(), threading.Event(), []

    def hold():
        model = torch.nn.Linear(2, 2)
        addresses.append(id(model.weight))
        has_made.set()
        leave.wait()

    def look():
        own = torch.ones(1)
        found, reference = {id(each) for each in live_objects()}, weakref.ref(own)
        has_both = {id(own), *addresses} <= found
        del own
        return has_both, reference()

    thread = threading.Thread(target=hold)
    thread.start()
    has_made.wait()
    seen = look()
    leave.set()
    thread.join()
    assert seen == (True, None)
