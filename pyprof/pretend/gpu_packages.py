"""One line for a script that failed for want of a package that works only on a real GPU."""

import re
import traceback
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from pyprof.launch.protection.failures import causes, users_line

_SDPA = "use torch's scaled_dot_product_attention, which is predicted as flash attention"
_PLAIN = "use the same layers from torch, under torch.compile"
_RECORD = "record a real run, and predict from its trace"


class _Package(NamedTuple):
    remedy: str
    in_words: str = ""  # how other libraries name it in their complaints, besides by its module


_PACKAGES = {
    "flash_attn": _Package(
        f'{_SDPA} (in transformers, attn_implementation="sdpa")', r"flash.?att(ention|n)[-_]?\d?"
    ),
    "flash_attn_interface": _Package(_SDPA),
    "xformers": _Package(_SDPA),
    "sageattention": _Package(_SDPA),
    "flashinfer": _Package(_SDPA),
    "a kernel from the hub": _Package(
        'leave it out (for attention, attn_implementation="sdpa")', "hub kernel"
    ),
    "triton": _Package("write that kernel in plain torch, under torch.compile"),
    "bitsandbytes": _Package(
        "leave out the quantisation or the 8-bit optimizer, for an upper bound on memory"
    ),
    "deepspeed": _Package("use FSDP, which shards as ZeRO does"),
    "apex": _Package("use torch.autocast, torch's own norms, and an optimizer with fused=True"),
    "transformer_engine": _Package("use torch's own layers, with torch._scaled_mm or torchao for float8"),
    **dict.fromkeys(("liger_kernel", "unsloth", "mamba_ssm", "causal_conv1d", "fla"), _Package(_PLAIN)),
    **dict.fromkeys(("megablocks", "grouped_gemm", "deep_gemm"), _Package("use torch's grouped_mm")),
    **dict.fromkeys(("auto_gptq", "gptqmodel", "awq"), _Package("load the model without quantisation")),
    **dict.fromkeys(("pynvml", "GPUtil"), _Package("ask torch.cuda about the GPU")),
    **dict.fromkeys(
        ("vllm", "sglang", "tensorrt", "tensorrt_llm", "cupy", "pycuda", "fbgemm_gpu"), _Package(_RECORD)
    ),
}
_IS_MISSING = re.compile(
    r"install|not (available|found)|requires|no module named|no package metadata", re.IGNORECASE
)


def remedy_for(error: BaseException) -> str | None:
    name = next((name for cause in causes(error) for name in _suspects(cause) if name in _PACKAGES), None)
    if name is None:
        return None
    remedy = _PACKAGES[name].remedy
    alternative = "" if remedy == _RECORD else f"; or {_RECORD}"
    return f"{users_line(error)}{name} works only on a real GPU: {remedy}{alternative}"


def _suspects(error: BaseException) -> Iterator[str]:
    if isinstance(error, ImportError) and error.name:
        yield error.name.partition(".")[0].replace("-", "_")
    # It is installed, and failed in its own code.
    for frame in traceback.extract_tb(error.__traceback__)[-1:]:
        folders = PurePath(frame.filename).parts
        yield from (inner for outer, inner in pairwise(folders) if outer.endswith("-packages"))
    message = str(error)
    if _IS_MISSING.search(message):
        for name, package in _PACKAGES.items():
            words = package.in_words or name.replace("_", "[-_ ]?")
            if re.search(rf"(?<![\w/.])({words})(?![\w/])", message, re.IGNORECASE):
                yield name
