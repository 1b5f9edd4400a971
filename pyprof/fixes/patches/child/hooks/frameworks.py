"""Meets the objects in which a framework takes its settings, so that a patch can use the framework's own argument."""

from collections.abc import Callable
from functools import cached_property, partial
from types import FrameType, ModuleType
from typing import Any

from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, as_code, intercept

Handler = Callable[[Call], object]


class _Fields(Call):
    """Hugging Face's `TrainingArguments`, once its fields are set and before it acts on them."""

    @cached_property
    def caller(self) -> frames.Caller | None:
        return frames.caller(self._passes_on, skips=lambda frame: frame.f_code.co_name == "__post_init__")

    @cached_property
    def _is_parsed(self) -> bool:
        return any(map(_is_the_parser, frames.stack()))

    @property
    def is_by_a_framework(self) -> bool:
        return super().is_by_a_framework and not self._is_parsed

    def has(self, name: str) -> bool:
        return hasattr(self.subject, name)

    def get(self, name: str) -> Any:
        return getattr(self.subject, name, None)

    def put(self, name: str, value: Any) -> None:
        setattr(self.subject, name, value)

    def _words(self, values: dict[str, Any], library: str | None) -> str:
        if not self._is_parsed:
            return super()._words(values, library)
        options = " ".join(f"--{name} {as_code(value)}" for name, value in values.items())
        return f"Add {options} to the script's arguments."


def _is_the_parser(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "transformers.hf_argparser"


def _on_settings(attempt: Attempt, handler: Handler, homes: dict[str, str], kind: type[Call] = Call) -> None:
    """`homes` gives the name of the class in each module. The framework's own instances are left alone."""

    def users_only(call: Call) -> object:
        return None if call.is_by_a_framework else handler(call)

    def watch(class_name: str, module: ModuleType) -> None:
        method = "__post_init__" if kind is _Fields else "__init__"
        intercept(attempt, getattr(module, class_name), method, users_only, kind)

    for module_name, class_name in homes.items():
        attempt.patches.when_imported(module_name, partial(watch, class_name))


def on_training_arguments(attempt: Attempt, handler: Handler) -> None:
    _on_settings(attempt, handler, {"transformers.training_args": "TrainingArguments"}, _Fields)


def on_lightning_trainer(attempt: Attempt, handler: Handler) -> None:
    homes = ("lightning.pytorch.trainer.trainer", "pytorch_lightning.trainer.trainer")
    _on_settings(attempt, handler, dict.fromkeys(homes, "Trainer"))


def on_lightning_ddp(attempt: Attempt, handler: Handler) -> None:
    homes = (
        "lightning.pytorch.strategies.ddp",
        "pytorch_lightning.strategies.ddp",
        "lightning.fabric.strategies.ddp",
    )
    _on_settings(attempt, handler, dict.fromkeys(homes, "DDPStrategy"))


def on_fabric(attempt: Attempt, handler: Handler) -> None:
    _on_settings(
        attempt, handler, dict.fromkeys(("lightning.fabric.fabric", "lightning_fabric.fabric"), "Fabric")
    )


def on_accelerator(attempt: Attempt, handler: Handler) -> None:
    _on_settings(attempt, handler, {"accelerate.accelerator": "Accelerator"})
