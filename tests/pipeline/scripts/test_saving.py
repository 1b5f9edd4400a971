"""A predicted script reads back its checkpoints, and saving costs no memory on the GPU."""

import pyprof

SAVES = """
import pickle, weakref, torch, safetensors.torch, torch.distributed.checkpoint as checkpoints
model = torch.nn.Linear(4096, 4096).cuda()
state = {**model.state_dict(), "labels": torch.arange(6).view(2, 3).t().contiguous()}

torch.save({"state": state, "model": model, "step": 7}, "all.pt")
loaded = torch.load("all.pt", weights_only=False)
assert loaded["step"] == 7 and loaded["state"]["labels"].tolist() == [[0, 3], [1, 4], [2, 5]]
assert loaded["model"].weight.is_cuda and loaded["model"].weight.data_ptr() == loaded["state"]["weight"].data_ptr()
del loaded
assert not torch.load("all.pt", map_location="cpu")["state"]["weight"].is_cuda
assert pickle.loads(pickle.dumps(torch.arange(3))).tolist() == [0, 1, 2]

safetensors.torch.save_file(state, "all.safetensors", {"format": "pt"})
with safetensors.safe_open("all.safetensors", "pt") as file:
    assert file.get_tensor("labels").tolist() == [[0, 3], [1, 4], [2, 5]] and file.metadata()["format"] == "pt"
model.load_state_dict(safetensors.torch.load_file("all.safetensors"), strict=False)

checkpoints.save(state, checkpoint_id="sharded")
state["labels"] = torch.zeros(3, 2, dtype=torch.long)
checkpoints.load(state, checkpoint_id="sharded")
assert state["labels"].tolist() == [[0, 3], [1, 4], [2, 5]]

with torch.no_grad():
    features = model(torch.ones(4096, 4096, device="cuda"))
torch.save(features, "features.pt")
storage = weakref.ref(features.untyped_storage())
del features
assert storage() is None
print("all were read back")
"""


def test_checkpoints_are_read_back_and_hold_no_memory(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "saves.py").write_text(SAVES)
    pyprof.predict("saves.py", on="L4")
    assert "all were read back" in capfd.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["saves.py"]
