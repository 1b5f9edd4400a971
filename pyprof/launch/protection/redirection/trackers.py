"""Switches off experiment trackers where an argument in the script would outrank their environment variables."""

from collections.abc import Callable
from typing import Any

from pyprof.launch.protection.redirection.settings import mlflow_store
from pyprof.launch.protection.redirection.wrapping import Detour, divert
from pyprof.launch.protection.scratch import Scratch


def _given(**forced: Any) -> Detour:
    """Calls a function with these arguments, whatever the script passed for them."""

    def detour(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        import inspect

        signature = inspect.signature(function)
        call = signature.bind_partial(*args, **kwargs)
        call.arguments.update({name: value for name, value in forced.items() if name in signature.parameters})
        return function(*call.args, **call.kwargs)

    return detour


def switch_off_trackers(scratch: Scratch) -> None:
    store = mlflow_store(scratch)
    no_server = dict.fromkeys(("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url"))
    detours = {
        "wandb": {"init": _given(mode="disabled")},
        "mlflow.tracking._tracking_service.utils": {"set_tracking_uri": _given(uri=store)},
        "mlflow.tracking._model_registry.utils": {"set_registry_uri": _given(uri=store)},
        "mlflow.tracking.client": {"MlflowClient.__init__": _given(tracking_uri=store, registry_uri=store)},
        "comet_ml": {"start": _given(online=False), "Experiment.__init__": _given(disabled=True)},
        "neptune": {"Run.__init__": _given(mode="offline")},
        "neptune_scale": {"Run.__init__": _given(mode="disabled")},
        "clearml": {"Task.set_offline": _given(offline_mode=True)},
        "swanlab": {"init": _given(mode="disabled")},
        "trackio": {"init": _given(**no_server)},
        "aim": {"Repo.from_path": _given(path=f"{scratch.caches}/aim", init=True)},  # It has no switch.
    }
    for module, functions in detours.items():
        divert(module, functions)
