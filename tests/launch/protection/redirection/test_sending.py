"""Nothing is sent to a tracker or to the Hub."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

WEIGHTS = b"pretrained"
USES_THE_HUB = """
import os, subprocess, sys, huggingface_hub as hub
assert open(hub.hf_hub_download("them/model", "weights.bin"), "rb").read() == b"pretrained"
repository = hub.create_repo("me/model", exist_ok=True).repo_id
hub.ModelCard.load(repository).push_to_hub(repository)
hub.upload_file(path_or_fileobj=b"made up", path_in_repo="weights.bin", repo_id=repository)
assert hub.HfApi().upload_folder(folder_path=".", repo_id=repository, run_as_future=True).result().commit_url
subprocess.run([sys.executable, "-c", "import huggingface_hub as hub; hub.delete_repo('me/model')"], check=True)
print("ran")
hub.create_discussion(repository, "The loss is 1.0")
"""


@pytest.fixture
def hub():
    """A server on this machine that has one file, and notes each request's method."""
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            methods.append(self.command)
            self.send_response(200)
            for name, value in {
                "ETag": "e" * 40,
                "X-Repo-Commit": "c" * 40,
                "Content-Length": len(WEIGHTS),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(WEIGHTS)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", methods
        server.shutdown()


def test_the_hub_is_read_and_never_written(hub, project, protected):
    address, methods = hub
    cache = {"HF_HOME": str(project / "cache"), "HF_HUB_CACHE": str(project / "cache/hub")}
    outcome = protected(USES_THE_HUB, HF_ENDPOINT=address, HF_TOKEN="none", HF_HUB_OFFLINE="0", **cache)
    assert "ran\n" in outcome.printed and "send nothing to the Hub" in outcome.printed
    assert set(methods) == {"GET", "HEAD"} and list(project.iterdir()) == []


def test_neither_the_user_nor_the_script_can_switch_a_tracker_on(protected):
    Path("wandb.py").write_text("def init(project=None, mode=None): print(project, mode)")
    code = """
import os, wandb
os.environ["WANDB_MODE"] = os.environ["TRACKIO_SPACE_ID"] = os.environ["OTHER"] = "online"
print(*map(os.getenv, ["WANDB_MODE", "NEPTUNE_MODE", "TRACKIO_SPACE_ID", "MLFLOW_RUN_ID", "OTHER"]))
wandb.init("mine", "online")
"""
    outcome = protected(code, NEPTUNE_MODE="sync", MLFLOW_RUN_ID="7")
    assert outcome.printed == "disabled offline None None online\nmine disabled\n"
