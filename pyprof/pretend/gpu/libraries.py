"""What other libraries must do differently on a GPU that computes nothing."""

from types import ModuleType
from typing import Any, NoReturn

from pyprof.nvtx.patching import Patches


def _no_hub_kernel(name: Any = "", *args: Any, **kwargs: Any) -> NoReturn:
    """Transformers takes this error to mean that there is no build for this machine, and uses plain torch if it can."""
    raise FileNotFoundError(f"the hub kernel {name!r} is not available, since it would need real data")


def _may_still_improve(is_early_stop_heuristic_unsatisfied: Any, **kwargs: Any) -> Any:
    """Made-up scores are all equal, so a beam search would give up at once."""
    return is_early_stop_heuristic_unsatisfied


def adapt_libraries(patches: Patches) -> None:
    def patch_hub_kernels(module: ModuleType) -> None:
        if hasattr(module, "get_locked_kernel"):  # A script may have a module of its own by this name.
            patches.replace(module, "get_kernel", _no_hub_kernel)

    def patch_generation(module: ModuleType) -> None:
        patches.replace(
            module.GenerationMixin, "_check_early_stop_heuristic", staticmethod(_may_still_improve)
        )

    patches.when_imported("kernels", patch_hub_kernels)
    patches.when_imported("transformers.generation.utils", patch_generation)
