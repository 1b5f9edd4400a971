"""Price every call that PyTorch's operator samples (`op_db`) dispatch, forward and backward.

Run from the checkout: `python -m benchmarks.operator_samples`. Exits 1 if a formula raises or infers
a wrong result, if a `core` op has no formula, or if under 90% of the ops seen have one.
"""

import sys
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from tqdm import tqdm

from tests.prof.formulas.recording import core_ops_without_formula, run_samples, survey

LEAST_PRICED_SHARE = 0.9  # A new torch release may add a few ops before they have formulas.


def main() -> int:
    warnings.simplefilter("ignore")
    calls = {}
    for info in tqdm(op_db, disable=None):
        calls.update(run_samples(info))
    found, core = survey(calls), core_ops_without_formula()
    share = 1 - len(found.unpriced) / len(found.seen)
    print(f"torch {torch.__version__}: {len(op_db)} entries, {len(calls):,} distinct calls")
    print(f"ATen ops seen: {len(found.seen)}; priced or free: {share:.1%} {sorted(found.unpriced) or ''}")
    print(f"core ops without a formula: {len(core)} {core or ''}")
    print(f"results compared: {found.shapes:,}; faults: {len(found.faults)}", *found.faults[:20], sep="\n")
    return int(bool(found.faults or core or share < LEAST_PRICED_SHARE))


if __name__ == "__main__":
    sys.exit(main())
