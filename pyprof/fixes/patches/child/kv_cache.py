"""`kv-cache`: `generate()` keeps the keys and values of earlier tokens instead of computing them again."""

from types import FrameType, ModuleType

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept


class _Generation(Call):
    def _passes_on(self, frame: FrameType) -> bool:
        return frame.f_code.co_name == "decorate_context" or super()._passes_on(frame)


def _uses_cache(call: Call) -> bool:
    """The argument counts first, then the configuration that was given, then the model's."""
    configurations = (call.get("generation_config"), call.subject.generation_config)
    choices = [call.get("use_cache"), *(getattr(each, "use_cache", None) for each in configurations)]
    return next((choice for choice in choices if choice is not None), True)


def install(attempt: Attempt) -> None:
    def generating(call: Call) -> None:
        if _uses_cache(call):
            attempt.already_on("generate() uses its cache")
        else:
            call.set("generate() computed all earlier tokens again for each new one", use_cache=True)

    def watch(module: ModuleType) -> None:
        intercept(attempt, module.GenerationMixin, "generate", generating, _Generation)

    attempt.otherwise = lambda: ("can't apply", "the script did not call generate() on a transformers model")
    attempt.patches.when_imported("transformers.generation.utils", watch)
