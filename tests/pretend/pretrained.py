"""Run with shapes only, by test_libraries.py, on the checkpoints in the folder that it is given."""

import os
import sys

os.environ["HF_HUB_OFFLINE"] = "1"

import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file

import pyprof

folder = sys.argv[1]
llama = f"{folder}/llama"
model = transformers.AutoModelForCausalLM.from_pretrained(llama, device_map="auto", dtype=torch.float16)
assert model.device == torch.device("cuda:0")

prompt = torch.randint(1000, (1, 64), device="cuda")
for name, options in {
    "greedy": {},
    "beams": {"num_beams": 2},
    "static": {"cache_implementation": "static"},
}.items():
    with pyprof.layer(name):
        model.generate(prompt, max_new_tokens=4, **options)

for name in ("old.pt", "new.pt"):
    with open(f"{folder}/{name}", "rb") as file:
        for source in (file.name, file):
            state = torch.load(source, map_location="cuda")
            assert state["weight"].is_cuda and state["lengths"].tolist() == [3, 5] and state["epoch"] == 7
            state["weight"].norm().item()
for tensor in load_file(f"{llama}/model-0.safetensors").values():
    tensor.max().item()
with safe_open(f"{llama}/model-1.safetensors", "pt", device=0) as file:
    assert all(file.get_tensor(name).is_cuda and file.get_slice(name)[:1].is_cuda for name in file.keys())  # noqa: SIM118
# Each file holds 1 GiB or more, and torch and transformers take under half of that.
with open("/proc/self/status") as status:
    assert int(next(line for line in status if line.startswith("VmHWM")).split()[1]) < 2**20

texts = [{"input_ids": list(range(64)), "labels": list(range(64))}] * 8
for name, options in {"tf32": {}, "fp16": {}, "bf16": {"torch_compile": True}}.items():
    arguments = transformers.TrainingArguments(
        name, max_steps=1, save_strategy="no", **{name: True}, **options
    )
    with pyprof.layer(name):
        transformers.Trainer(
            transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1)), arguments, train_dataset=texts
        ).train()

transformers.AutoModelForCausalLM.from_pretrained(llama, attn_implementation="flash_attention_2")
