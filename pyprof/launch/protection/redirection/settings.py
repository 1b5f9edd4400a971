"""The environment variables that a protected script gets, whatever the user or the script sets them to."""

import os
from typing import Any

from pyprof.launch.protection.scratch import Scratch

# Compilers write these caches from native code or from other programs, which can't be redirected.
_CACHES = (
    *("TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "PYTORCH_KERNEL_CACHE_PATH", "TRITON_CACHE_DIR"),
    *("CUDA_CACHE_PATH", "MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR"),
)
# These variables name a server, or a run that only the server knows.
_UNSET = (
    *("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "TRACKIO_SPACE_ID", "TRACKIO_SERVER_URL"),
    *("TRACKIO_DATASET_ID", "TRACKIO_BUCKET_ID", "TRACKIO_WEBHOOK_URL"),
)


def mlflow_store(scratch: Scratch) -> str:
    return f"file://{scratch.caches}/mlruns"


def settings(scratch: Scratch) -> dict[str, str | None]:
    return {
        "TMPDIR": scratch.temporary,
        **{name: f"{scratch.compilers_caches}/{name.lower()}" for name in _CACHES},
        **dict.fromkeys(_UNSET),
        "WANDB_MODE": "disabled",
        "WANDB_ERROR_REPORTING": "false",
        "MLFLOW_TRACKING_URI": mlflow_store(scratch),
        "MLFLOW_REGISTRY_URI": mlflow_store(scratch),
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "COMET_AUTO_LOG_DISABLE": "true",
        "COMET_START_ONLINE": "0",
        "NEPTUNE_MODE": "offline",
        "CLEARML_OFFLINE_MODE": "1",
        "SWANLAB_MODE": "disabled",
        "DVC_STUDIO_OFFLINE": "true",
        "DVC_NO_ANALYTICS": "true",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_UPDATE_DOWNLOAD_COUNTS": "0",
        "DO_NOT_TRACK": "1",
        # These two download from native code, which can't be redirected.
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_ENABLE_HF_TRANSFER": "0",
    }


def pin_settings(scratch: Scratch) -> None:
    """Keep our values in `os.environ`, since scripts often set a tracker's variables themselves."""
    pinned, environment = settings(scratch), type(os.environ)
    assign = environment.__setitem__

    def assign_unless_pinned(self: Any, name: Any, value: Any) -> None:
        if (value := pinned.get(name, value)) is not None or name not in pinned:
            assign(self, name, value)

    environment.__setitem__ = assign_unless_pinned  # type: ignore[method-assign]
    for name, value in pinned.items():
        os.environ.pop(name, None)
        if value is not None:
            os.environ[name] = value
