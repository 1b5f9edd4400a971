"""Writes checkpoints of several GiB that are nearly all holes: python sparse_checkpoints.py FOLDER"""

import io
import json
import sys
from pathlib import Path

import torch
import transformers

folder = Path(sys.argv[1])
config = transformers.LlamaConfig(num_hidden_layers=4)  # as wide as the 7B model
config.save_pretrained(folder / "llama")
with torch.device("meta"):
    shapes = {name: each.shape for name, each in transformers.LlamaForCausalLM(config).state_dict().items()}

shards = {name: f"model-{place % 2}.safetensors" for place, name in enumerate(shapes)}
(folder / "llama/model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
for shard in set(shards.values()):
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for name in (name for name in shapes if shards[name] == shard):
        start, end = end, end + 2 * shapes[name].numel()
        header[name] = {"dtype": "BF16", "shape": shapes[name], "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(folder / "llama" / shard, "wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)


class Sparse(io.RawIOBase):
    def __init__(self, file):
        self.file = file

    def write(self, content):
        size = memoryview(content).nbytes
        self.file.seek(size, io.SEEK_CUR) if size > 2**16 else self.file.write(content)
        return size


state = {"weight": torch.empty(2**15, 2**13), "lengths": torch.tensor([3, 5]), "epoch": 7}
with open(folder / "old.pt", "wb") as file:
    torch.save(state, Sparse(file), _use_new_zipfile_serialization=False)
    file.truncate()
torch.serialization.set_crc32_options(False)
with open(folder / "new.pt", "wb") as file:
    torch.save(state, Sparse(file))
