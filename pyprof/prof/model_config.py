"""Reads `--config`, a Hugging Face config.json, for the sliding windows and expert sizes that traces lack."""

import json
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated, Any

import msgspec

from pyprof.model.errors import InputError

_LARGEST_FILE = 2**24  # A larger file is something else, such as the weights, and is not read into memory.
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**40)]
_Count = _Number | list[Any] | dict[str, Any] | None  # Some models give a figure for each layer or part.
_Window = Annotated[int, msgspec.Meta(le=2**40)] | None  # -1 is none
_Layers = Annotated[int, msgspec.Meta(ge=0, le=10_000)] | list[Any] | dict[str, Any] | None
_WITHOUT_ATTENTION = ("linear_attention", "mamba", "conv", "recurrent", "mlp", "moe")
_FULL = ("full_attention", "attention", "global", "hybrid")
_SLIDING = ("sliding_attention", "local", "hybrid_sliding")
# Before `layer_types`, these models made every nth layer a full one without saying so.
_FULL_EVERY = {"gemma2": 2, "gpt_oss": 2, "gemma3_text": 6, "cohere2": 4}


@dataclass(frozen=True, slots=True)
class ModelConfig:
    # One for each attention layer: 0 is no window, None an unknown mask. Empty if the file doesn't tell.
    windows: tuple[int | None, ...]
    heads: int | None = None
    experts: int | None = None
    chosen_experts: int | None = None
    expert_width: int | None = None
    gated: bool = True  # an expert has a gate, and so three matrices
    quantised: bool = False
    shards: int | None = None  # the tensor-parallel size, where the trace shows it


class _File(msgspec.Struct):
    """Each group of keys is one fact, as different models name it."""

    model_type: str | None = None
    is_encoder_decoder: bool | None = None
    quantization_config: Any = None
    mlp_hidden_act: Any = None

    text_config: "_File | None" = None
    llm_config: "_File | None" = None
    language_config: "_File | None" = None
    thinker_config: "_File | None" = None
    vlm_config: "_File | None" = None

    num_hidden_layers: _Layers = None
    n_layer: _Layers = None
    n_layers: _Layers = None
    num_layers: _Layers = None

    num_attention_heads: _Count = None
    n_head: _Count = None
    n_heads: _Count = None
    num_heads: _Count = None

    layer_types: list[str] | None = None
    layers_block_type: list[str] | None = None
    attention_layers: list[str] | None = None

    sliding_window: _Window | list[_Window] = None
    sliding_window_size: Any = None
    attention_window_size: _Count = None
    window_size: Any = None  # GPT-Neo's; in other models it is not a window of keys

    use_sliding_window: bool | None = None
    sliding_window_pattern: _Number | str | None = None
    max_window_layers: _Number | None = None

    # These mean that a query sees chunks or chosen keys, and not the latest ones.
    attention_chunk_size: Any = None
    index_topk: Any = None

    num_local_experts: _Count = None
    num_experts: _Count = None
    n_routed_experts: _Count = None
    moe_num_experts: _Count = None

    num_experts_per_tok: _Count = None
    num_experts_per_token: _Count = None
    top_k_experts: _Count = None
    moe_top_k: _Count = None
    moe_topk: _Count = None
    moe_k: _Count = None

    moe_intermediate_size: _Count = None
    expert_ffn_hidden_size: _Count = None
    moe_hidden_size: _Count = None
    intermediate_size: _Count = None
    ffn_hidden_size: _Count = None

    ffn_config: "_File | None" = None  # DBRX keeps its experts' keys here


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
    text = _language_model(outer)
    layers = _first(text.num_hidden_layers, text.n_layer, text.n_layers, text.num_layers)
    if not (layers or text.layer_types or outer.model_type or text.model_type):
        raise InputError(path, "is not a model's config.json: it has no `model_type` or `num_hidden_layers`")
    ffn = text.ffn_config or text
    return ModelConfig(
        # An encoder's layers are not causal, and a step's calls are not one for each layer.
        windows=() if text.is_encoder_decoder else _windows(text, layers or 0),
        heads=_first(text.num_attention_heads, text.n_head, text.n_heads, text.num_heads),
        experts=_first(ffn.num_local_experts, ffn.num_experts, ffn.n_routed_experts, ffn.moe_num_experts),
        chosen_experts=_first(
            *(ffn.num_experts_per_tok, ffn.num_experts_per_token, ffn.top_k_experts),
            *(ffn.moe_top_k, ffn.moe_topk, ffn.moe_k),
        ),
        expert_width=_first(
            *(ffn.moe_intermediate_size, ffn.expert_ffn_hidden_size, ffn.moe_hidden_size),
            *(ffn.intermediate_size, ffn.ffn_hidden_size),
        ),
        gated=text.mlp_hidden_act != "relu2",
        quantised=bool(outer.quantization_config or text.quantization_config),
    )


def _language_model(file: _File) -> _File:
    inner = (
        file.text_config or file.llm_config or file.language_config or file.thinker_config or file.vlm_config
    )
    return _language_model(inner) if inner else file


def _first(*values: Any) -> int | None:
    """The first of the values that is given, if it is one number or a list that repeats one."""
    value = next(filter(None, values), None)
    if isinstance(value, list) and value.count(value[0]) == len(value):
        value = value[0]
    return value if type(value) is int and value > 0 else None


def _windows(file: _File, layers: int) -> tuple[int | None, ...]:
    if isinstance(file.sliding_window, list):
        return tuple(_first(window) or 0 for window in islice(cycle(file.sliding_window or [0]), layers))
    window = _first(
        file.sliding_window,
        file.sliding_window_size,
        file.attention_window_size,
        file.window_size if file.attention_layers else None,
    )
    if file.use_sliding_window is False:
        window = 0
    if kinds := file.layer_types or file.layers_block_type or file.attention_layers:
        known = dict.fromkeys(_FULL, 0) | dict.fromkeys(_SLIDING, window)
        return tuple(known.get(kind) for kind in kinds if kind not in _WITHOUT_ATTENTION)
    if file.attention_chunk_size or file.index_topk:
        return (None,) * layers
    window = window or 0
    pattern = file.sliding_window_pattern or _FULL_EVERY.get(file.model_type or "")
    if isinstance(pattern, str):  # In a pattern such as LLLG, L is a layer with a window.
        return tuple(window if kind == "L" else 0 for kind in islice(cycle(pattern), layers))
    if pattern:
        return tuple(0 if (layer + 1) % pattern == 0 else window for layer in range(layers))
    first_with_window = file.max_window_layers or 0
    return tuple(window if layer >= first_with_window else 0 for layer in range(layers))
