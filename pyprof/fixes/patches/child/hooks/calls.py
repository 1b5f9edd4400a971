"""Lets a patch read and change the arguments of a call, and notes the edit that does the same."""

import inspect
import json
from collections.abc import Callable
from functools import cached_property, wraps
from types import FrameType
from typing import Any

from torch.compiler import is_dynamo_compiling

from pyprof.fixes.patches import syntax
from pyprof.fixes.patches.changes import SetArguments, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.nvtx.private import never_compiled, not_compiled_itself

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def as_code(value: Any) -> str:
    return json.dumps(value) if isinstance(value, str) else repr(value)


def as_keywords(values: dict[str, Any]) -> str:
    return ", ".join(f"{name}={as_code(value)}" for name, value in values.items())


def _positional(signature: inspect.Signature) -> tuple[str, ...]:
    return tuple(name for name, parameter in signature.parameters.items() if parameter.kind in _POSITIONAL)


class Call:
    """A call of a method or a constructor that is about to be made."""

    def __init__(
        self, attempt: Attempt, method: Any, signature: inspect.Signature, args: Any, kwargs: Any
    ) -> None:
        self._attempt, self._name, self._signature = attempt, method.__name__, signature
        self.subject, self.args, self.kwargs = args[0], list(args), kwargs

    @property
    def title(self) -> str:
        return type(self.subject).__name__ if self._is_constructor else f"{self._name}()"

    @property
    def _is_constructor(self) -> bool:
        return self._name in ("__init__", "__post_init__")

    @cached_property
    def caller(self) -> frames.Caller | None:
        return frames.caller(self._passes_on)

    def _passes_on(self, frame: FrameType) -> bool:
        if not self._is_constructor and frame.f_code.co_name == self._name:
            return True
        return frames.first_argument(frame) is self.subject

    @property
    def is_by_a_framework(self) -> bool:
        """Or by no code of the user's at all."""
        return self.caller is None or self.caller.library in frames.FRAMEWORKS

    def has(self, name: str) -> bool:
        return name in self._signature.parameters

    def _place(self, name: str) -> int | None:
        given = _positional(self._signature)[: len(self.args)]
        return given.index(name) if name in given else None

    def get(self, name: str) -> Any:
        if (place := self._place(name)) is not None:
            return self.args[place]
        return self.kwargs.get(name, self._signature.parameters[name].default if self.has(name) else None)

    def put(self, name: str, value: Any) -> None:
        if (place := self._place(name)) is None:
            self.kwargs[name] = value
        else:
            self.args[place] = value

    def set(self, reason: str, **values: Any) -> None:
        """Apply the patch by giving these arguments."""
        if change := self.change(**values):
            self._attempt.applied(reason, change)
            self.pass_on(**values)

    def pass_on(self, **values: Any) -> None:
        if self._attempt.acts:
            for name, value in values.items():
                self.put(name, value)

    def change(self, **values: Any) -> SetArguments | None:
        if not self.caller:
            return None
        site, library = self.caller
        signature = self._signature_at(site)
        takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
        if not (takes_any or values.keys() <= signature.parameters.keys()) or self._is_hidden(site, values):
            site = frames.without_call(site)
        code = {name: as_code(value) for name, value in values.items()}
        return SetArguments(site, self._words(values, library), code, _positional(signature)[1:])

    def _words(self, values: dict[str, Any], library: str | None) -> str:
        if library:
            return f"Have {library} give {as_keywords(values)} to its {self.title}."
        return f"Give {as_keywords(values)} to the {self.title}."

    def _signature_at(self, site: Site) -> inspect.Signature:
        """Of what the user's line calls, which may be a library's subclass with other parameters."""
        if not self._is_constructor:
            return self._signature
        classes = [kind for kind in type(self.subject).__mro__ if "__init__" in vars(kind)]
        if site.call and syntax.is_super_call(site.call):
            own = [place for place, kind in enumerate(classes) if _file_of(kind) == site.file]
            classes = classes[own[-1] + 1 :] if own else classes
        return inspect.signature(vars(classes[0])["__init__"])

    def _is_hidden(self, site: Site, values: dict[str, Any]) -> bool:
        """Whether one of them was given somewhere inside `*args`."""
        return bool(site.call and syntax.unpacks_arguments(site.call)) and any(map(self._place, values))


def _file_of(kind: type) -> str | None:
    code = getattr(inspect.unwrap(vars(kind)["__init__"]), "__code__", None)
    return code.co_filename if code else None


def intercept(
    attempt: Attempt, owner: Any, name: str, before: Callable[[Call], object], kind: type[Call] = Call
) -> None:
    """Show `before` each call of a method. If it returns a function, that is called once the method has run."""
    method = getattr(owner, name)
    signature = inspect.signature(method)

    @never_compiled
    def look(args: Any, kwargs: Any) -> tuple[Call, object]:
        call = kind(attempt, method, signature, args, kwargs)
        return call, before(call)

    @wraps(method)
    @not_compiled_itself
    def intercepted(*args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling():
            return method(*args, **kwargs)
        call, after = look(args, kwargs)
        result = method(*call.args, **call.kwargs)
        if callable(after):
            after()
        return result

    attempt.patches.replace(owner, name, intercepted)
