import threading

import torch

from pyprof.nvtx.markers.nodes import Nodes
from pyprof.nvtx.markers.places import Place, Places


def test_a_number_that_two_threads_used_has_no_known_origin():
    nodes, weight, made = Nodes(Places()), torch.ones(2, requires_grad=True), []

    def forward(path):
        made.append((weight * 2).grad_fn)
        nodes.claim((Place(path), ()), by_op=True, rewrites_view=False)

    origins = []
    for path in ("early", "late"):  # each thread's numbers start at 0
        thread = threading.Thread(target=forward, args=[path])
        thread.start()
        thread.join()
        origins.append(nodes.identify(made[0], always_placed=True)[1])
    assert [origin and origin[0].path for origin in origins] == ["early", None]
