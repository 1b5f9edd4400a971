"""Runs a few kernels eagerly, and then replays them from a graph."""

import torch

from pyprof.machine.self_test.claims import SIDE, STEPS

if __name__ == "__main__":
    x, graph = torch.ones(SIDE, SIDE, device="cuda"), torch.cuda.CUDAGraph()
    (x @ x).sin().exp()
    with torch.cuda.graph(graph):
        (x @ x).sin().exp()
    for _ in range(STEPS):
        graph.replay()
    torch.cuda.synchronize()
