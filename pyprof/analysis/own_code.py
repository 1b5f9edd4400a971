"""Rolls each row's line up, out of the libraries that it ran in, to the user's own code."""

import re

import polars as pl

from pyprof.model.tables import decode_list, map_distinct

# torch.profiler cuts `site-packages/` off its paths, so there a library is known only by its name.
_LIBRARIES = (
    "accelerate|bitsandbytes|deepspeed|diffusers|einops|flash_attn|flashinfer|lightning|megatron|peft|pytorch_lightning"
    "|sentence_transformers|sglang|timm|torch_geometric|torchao|torchaudio|torchrec|torchtitan|torchtune|torchvision"
    "|transformer_engine|transformers|trl|vllm|xformers"
)


def with_own_lines(work: pl.DataFrame, libraries: tuple[str, ...]) -> pl.DataFrame:
    """Moves each row's line to the user's innermost frame, if any. `libraries` are folders that are not theirs."""
    folders = "".join(f"|(^|/){re.escape(name.strip('/'))}(/|:)" for name in libraries)
    foreign = re.compile(f"-packages/|^({_LIBRARIES})/{folders}")

    def own_line(cell: str | None) -> str | None:
        return next(
            (frame for frame in reversed(decode_list(cell)) if not foreign.search(frame.replace("\\", "/"))),
            None,
        )

    return work.with_columns(line=pl.coalesce(map_distinct(work["trace"], own_line), "line"))
