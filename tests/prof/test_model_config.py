import json

import pytest

import pyprof
from pyprof.model.errors import InputError
from pyprof.prof.model_config import load_config


@pytest.mark.parametrize(
    ("keys", "windows"),
    [
        ({}, (0, 0, 0, 0)),
        ({"sliding_window": 9}, (9, 9, 9, 9)),
        ({"sliding_window": 9, "use_sliding_window": False, "max_window_layers": 2}, (0, 0, 0, 0)),
        ({"sliding_window": 9, "use_sliding_window": True, "max_window_layers": 3}, (0, 0, 0, 9)),
        ({"sliding_window": 9, "model_type": "gemma2"}, (9, 0, 9, 0)),
        ({"sliding_window": 9, "sliding_window_pattern": 3}, (9, 9, 0, 9)),
        ({"sliding_window": 9, "sliding_window_pattern": "LLLG"}, (9, 9, 9, 0)),
        ({"sliding_window": [None, 9]}, (0, 9, 0, 9)),
        ({"layer_types": ["linear_attention", "full_attention", "chunked_attention"]}, (0, None)),
    ],
)
def test_windows(tmp_path, keys, windows):
    text = {"num_hidden_layers": 4, "time_step_limit": [0, float("inf")], **keys}
    for config in (text, {"text_config": text}):
        (tmp_path / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
        assert load_config(str(tmp_path)).windows == windows


@pytest.mark.parametrize(
    "data",
    [None, b"", b"\xff\0", b"[]", b"{}", b'{"num_hidden_layers": "4"}', b"[" * 10**5],
    ids=lambda data: repr(data)[:20],
)
def test_a_bad_file_is_refused_before_the_trace_is_read(tmp_path, cli, data):
    path = tmp_path / "model.json"
    if data is not None:
        path.write_bytes(data)
    with pytest.raises(InputError, match=r"model\.json"):
        pyprof.load(tmp_path / "absent", config=path)
    result = cli("summary", tmp_path / "absent", "--config", path)
    assert result.returncode == 1
    assert "model.json" in result.stderr


@pytest.mark.parametrize(
    ("model", "keys", "expected"),
    [
        (
            "dbrx",
            {"n_layers": 3, "n_heads": 4, "ffn_config": {"moe_num_experts": 16, "moe_top_k": 4, "ffn_hidden_size": 96}},
            {"windows": (0, 0, 0), "heads": 4, "experts": 16, "chosen_experts": 4, "expert_width": 96},
        ),
        ("mpt", {"n_layers": 2, "n_heads": 8}, {"windows": (0, 0), "heads": 8}),
        ("t5", {}, {"windows": ()}),
        ("nemotron_h", {"layers_block_type": ["mamba", "attention", "moe"]}, {"windows": (0,), "gated": False}),
        ("gpt_neo", {"num_layers": 2, "attention_types": [[["global", "local"], 1]]}, {"windows": (0, 256)}),
        ("qwen2_5_omni", {"thinker_config": {"text_config": {"num_hidden_layers": 2}}}, {"windows": (0, 0)}),
        ("segformer", {}, {"windows": (), "heads": None}),
    ],
)  # fmt: skip
def test_configurations_as_transformers_saves_them(tmp_path, model, keys, expected):
    from transformers import AutoConfig

    AutoConfig.for_model(model, **keys).save_pretrained(tmp_path)
    config = load_config(str(tmp_path))
    assert {name: getattr(config, name) for name in expected} == expected
