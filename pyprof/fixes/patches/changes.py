"""The kinds of change to the user's code that a patch can stand for. `editing.py` turns them into edits."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Site:
    """A call in the user's code. Each node of its tree knows its `parent`."""

    file: str
    line: int
    call: ast.Call | None  # None if the source is gone, or if the line did not make the call itself
    source: str = field(default="", compare=False, repr=False)


@dataclass(frozen=True)
class Change:
    """On its own, a change that can only be told in words."""

    site: Site
    words: str  # a sentence that says what to do, for where no code can be made


@dataclass(frozen=True)
class SetArguments(Change):
    values: Mapping[str, str]  # as code
    parameters: tuple[str, ...] = ()  # the names of those that can be given by position


@dataclass(frozen=True)
class ReplaceCall(Change):
    """`{call}` in the template is the call as it stands, `{owner}` what it is a method of, and `{arguments}` those."""

    template: str
    prelude: str | None = None  # a line that the file needs after its imports
    next_statement: str | None = None


@dataclass(frozen=True)
class DeleteCall(Change):
    pass


@dataclass(frozen=True)
class InsertBefore(Change):
    code: str
    outside_loops: bool = False  # before the loops that the call is in


@dataclass(frozen=True)
class FollowWith(Change):
    """Code to run on what the call makes, as soon as it is made. `{0}` in it names that object."""

    template: str
    name: str  # for the object, if the user gave it none
    finished_at: tuple[
        Site, ...
    ] = ()  # Parts of it were made there, so the code must follow those lines too.


@dataclass(frozen=True)
class Enclose(Change):
    """Make the call, and nothing else, inside a context manager."""

    context: str
    method: str = ""  # to call on the result, such as `.float()`
    afterwards: str = ""  # code to run on the result, which `{0}` names
