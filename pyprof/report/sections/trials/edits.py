"""An edit of the user's code, as the lines of a diff."""

import os

from pyprof.model.patch_outcomes import Edit
from pyprof.report.sections.blocks import Lines


class Code(Lines):
    """Lines whose indentation matters."""


def edit_code(edit: Edit) -> Code:
    place = f"{edit.file.removeprefix(os.getcwd() + os.sep)}:{edit.line}"
    old = edit.old.splitlines()
    if not edit.can_paste:
        return Code(place, [*(f"  {line}" for line in old), f"# {edit.new}"])
    return Code(place, [*(f"- {line}" for line in old), *(f"+ {line}" for line in edit.new.splitlines())])
