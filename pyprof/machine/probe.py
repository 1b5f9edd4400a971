"""Describes torch's build and the GPUs. It runs in its own process, since a broken driver can crash it."""

import json
from typing import Any

import torch


def probe() -> dict[str, Any]:
    gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    build = f"ROCm {torch.version.hip}" if torch.version.hip else f"CUDA {torch.version.cuda}"
    return {
        "version": str(torch.__version__),
        "build": build if torch.version.hip or torch.version.cuda else "CPU",
        "gpus": [{"name": gpu.name, "capability": [gpu.major, gpu.minor]} for gpu in gpus],
    }


if __name__ == "__main__":
    print(json.dumps(probe()))
