"""A oneDNN log ends with a primitive that never ran to its end, which suggests a hang."""

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding, Scope

PRIMITIVES_NAMED = 3  # more would not fit the evidence's two lines


def detect(scope: Scope) -> Finding | None:
    primitives = scope.facts.unfinished
    if not primitives:
        return None
    return Finding(
        title="A oneDNN primitive was created and never finished",
        evidence=f"The log ends without an execution of: {'; '.join(map(str, primitives[:PRIMITIVES_NAMED]))}",
        remedy="If the run hung, it hung here. Run this primitive alone with benchdnn, and try another "
        "implementation (ONEDNN_MAX_CPU_ISA) or torch.backends.mkldnn.enabled = False.",
        basis="None: a hang has no duration.",
        saving_ns=0,
        concerns_ns=0,
    )


FIX = Fix("unfinished-primitive", detect, comes_first=True)
