"""After one good product, a kernel fails an assertion, and so does every later call of CUDA."""

import sys

import torch

from pyprof.machine.self_test.claims import SIDE

if __name__ == "__main__":
    x = torch.ones(SIDE, SIDE, device="cuda")
    x @ x
    torch.cuda.synchronize()
    try:
        x[torch.tensor([SIDE], device="cuda")]
        torch.cuda.synchronize()
    except RuntimeError:
        print("The failed assertion above is part of the test.")
    else:
        sys.exit("an index beyond the tensor's end raised no error")
