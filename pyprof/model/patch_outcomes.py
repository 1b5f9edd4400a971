"""Which patches a script is run with, what became of each, and the edits that would do the same by hand."""

from typing import Literal

from msgspec import Struct

Status = Literal["applied", "already on", "can't apply"]
Setting = int | str | None


class Choice(Struct, frozen=True):
    name: str
    setting: Setting = None  # None leaves it to the patch


class Edit(Struct, frozen=True):
    """Code that takes the place of some whole lines of the user's. Lines are numbered as before any edit."""

    file: str
    line: int  # the first of them
    old: str  # those lines, with their indentation and without the last line break
    new: str  # the same for what replaces them; empty if they are to be deleted
    # False if `new` could not be made from the user's code. It then says in words what to change at that line.
    can_paste: bool = True


class Outcome(Struct, frozen=True):
    name: str
    status: Status
    reason: str  # a clause, without a capital or a full stop: what was changed, or why nothing was
    setting: Setting = None  # the one that was used
    edits: tuple[Edit, ...] = ()
