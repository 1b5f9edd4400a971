"""Run PyTorch's operator samples with and without markers: values, gradients, versions, aliasing, warnings, errors.

Run from the checkout: `python -m benchmarks.transparency`. In-place, `out=` and foreach forms are included.
Exits 1 on a difference that docs/markers.md does not list.
"""

import argparse
import re
import sys
import warnings

import torch
from tqdm import tqdm

from tests.nvtx.samples import DTYPES, Differences, entries


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the entries' names")
    parser.add_argument("--samples", type=int, help="at most so many of each entry")
    parser.add_argument("--part", type=int, nargs=2, default=(1, 1), metavar=("K", "N"), help="the K-th of N")
    parser.add_argument("--complex", action="store_true", help="run complex samples, and no others")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    part, parts = options.part
    chosen = [info for info in entries() if re.search(options.only, info.full_name)][part - 1 :: parts]
    found = Differences()
    for info in tqdm(chosen, disable=None):
        found.compare(info, options.samples, [torch.complex64] if options.complex else DTYPES)
    print(f"torch {torch.__version__}: {len(chosen)} entries, {found.runs.total():,} pairs of runs")
    print(f"by form: {dict(found.runs)}")
    print(f"documented differences: {dict(found.documented)}")
    print(f"faults: {len(found.faults)}", *found.faults, sep="\n")
    return int(bool(found.faults))


if __name__ == "__main__":
    sys.exit(main())
