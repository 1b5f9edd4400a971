"""What other libraries must do differently on a GPU that computes nothing."""

from types import ModuleType
from typing import Any, NoReturn

from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.log import log

_GENERATION = "transformers/generation/utils.py"


def _no_hub_kernel(name: Any = "", *args: Any, **kwargs: Any) -> NoReturn:
    """Transformers takes this error to mean that there is no build for this machine, and uses plain torch if it can."""
    raise FileNotFoundError(f"the hub kernel {name!r} is not available, since it would need real data")


def _may_still_improve(is_early_stop_heuristic_unsatisfied: Any, **kwargs: Any) -> Any:
    """Made-up scores are all equal, so a beam search would give up at once."""
    return is_early_stop_heuristic_unsatisfied


def _explain_endings() -> None:
    """`generate()` asks at each token whether the text has ended. The answer is known, so it is no cause for doubt."""
    made_up = log.run.made_up
    doubts = [each for each in made_up if each.reading != "branch" or _GENERATION not in each.line]
    if len(doubts) < len(made_up):
        made_up[:] = doubts
        log.note("No token is taken to end a text, so generate() runs to its limit.")


def adapt_libraries(patches: Patches) -> None:
    def patch_hub_kernels(module: ModuleType) -> None:
        if hasattr(module, "get_locked_kernel"):  # A script may have a module of its own by this name.
            patches.replace(module, "get_kernel", _no_hub_kernel)

    def patch_generation(module: ModuleType) -> None:
        log.before_end.append(_explain_endings)
        patches.replace(
            module.GenerationMixin, "_check_early_stop_heuristic", staticmethod(_may_still_improve)
        )

    patches.when_imported("kernels", patch_hub_kernels)
    patches.when_imported("transformers.generation.utils", patch_generation)
