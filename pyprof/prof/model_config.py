"""Reads `--config`, a Hugging Face config.json, for the sliding windows and expert sizes that traces lack."""

import json
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any

import msgspec

from pyprof.model.errors import InputError

_LARGEST_FILE = 2**24  # A larger file is something else, such as the weights, and is not read into memory.
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None
_Layers = Annotated[int, msgspec.Meta(ge=1, le=10_000)] | None
_WITHOUT_ATTENTION = ("linear_attention", "mamba", "conv")
# Before `layer_types`, these models made every nth layer a full one without saying so.
_FULL_EVERY = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "cohere2": 4}


@dataclass(frozen=True, slots=True)
class ModelConfig:
    windows: tuple[int | None, ...]  # one for each attention layer: 0 is no window, None an unknown mask
    heads: int | None = None
    experts: int | None = None
    chosen_experts: int | None = None
    expert_width: int | None = None
    quantised: bool = False
    shards: int | None = None  # the tensor-parallel size, where the trace shows it


class _File(msgspec.Struct):
    text_config: "_File | None" = None
    model_type: str | None = None
    num_hidden_layers: _Layers = None
    n_layer: _Layers = None
    num_attention_heads: _Count = None
    layer_types: list[str] | None = None
    sliding_window: _Count | list[_Count] = None
    use_sliding_window: bool | None = None
    sliding_window_pattern: _Count | str = None
    max_window_layers: _Count = None
    num_local_experts: _Count = None
    num_experts: _Count = None
    n_routed_experts: _Count = None
    num_experts_per_tok: _Count = None
    moe_intermediate_size: _Count | list[int] = None
    intermediate_size: _Count | list[int] = None
    quantization_config: Any = None


def load_config(file: str | None) -> ModelConfig | None:
    """`file` may be the model's folder."""
    if file is None:
        return None
    path = Path(file, "config.json") if Path(file).is_dir() else Path(file)
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError(path, "is too large for a model's config.json: the limit is 16 MiB")
        # Python writes `Infinity` into some configurations, which only its own parser reads.
        outer = msgspec.convert(json.loads(path.read_bytes()), _File)
    except OSError as error:
        raise InputError(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(path, f"is not a model's config.json: {error}") from error
    text = outer.text_config or outer
    layers = text.num_hidden_layers or text.n_layer or len(text.layer_types or ())
    if not layers:
        raise InputError(path, "is not a model's config.json: it has no `num_hidden_layers`")
    width = text.moe_intermediate_size or text.intermediate_size
    return ModelConfig(
        windows=_windows(text, layers),
        heads=text.num_attention_heads,
        experts=text.num_local_experts or text.num_experts or text.n_routed_experts,
        chosen_experts=text.num_experts_per_tok,
        expert_width=width if isinstance(width, int) else None,
        quantised=bool(outer.quantization_config or text.quantization_config),
    )


def _windows(file: _File, layers: int) -> tuple[int | None, ...]:
    if isinstance(file.sliding_window, list):
        return tuple(window or 0 for window in islice(cycle(file.sliding_window or [0]), layers))
    window = 0 if file.use_sliding_window is False else file.sliding_window or 0
    if file.layer_types:
        known = {"full_attention": 0, "attention": 0, "sliding_attention": window}
        return tuple(known.get(kind) for kind in file.layer_types if kind not in _WITHOUT_ATTENTION)
    pattern = file.sliding_window_pattern or _FULL_EVERY.get(file.model_type or "")
    if isinstance(pattern, str):  # In a pattern such as LLLG, L is a layer with a window.
        return tuple(window if kind == "L" else 0 for kind in islice(cycle(pattern), layers))
    if pattern:
        return tuple(0 if (layer + 1) % pattern == 0 else window for layer in range(layers))
    first_with_window = file.max_window_layers or 0
    return tuple(window if layer >= first_with_window else 0 for layer in range(layers))
