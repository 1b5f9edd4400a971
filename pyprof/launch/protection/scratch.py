"""The layout of the scratch folder, the only place that a protected script can change."""

import os

VARIABLE = "PYPROF_SCRATCH"  # names the folder in the environment of each of the script's processes
PLAN_VARIABLE = "PYPROF_PLAN"  # names the launcher's plan in it, if the task follows those processes


class Scratch:
    def __init__(self, folder: str) -> None:
        self.folder = os.path.realpath(folder)
        self.twins = f"{self.folder}/files"  # the script's version of /a/b is files/a/b
        self.removals = f"{self.folder}/removed"  # a mark for each real path that the script removed
        self.temporary = f"{self.folder}/tmp"
        self.caches = f"{self.folder}/caches"
        self.compilers_caches = f"{self.folder}/compiled"
        self.changes = f"{self.folder}/changes"  # lists the paths that the script meant to change
        self.refusal = f"{self.folder}/refusal"  # says why the system can't protect the user's files

    def create(self) -> None:
        for folder in (self.twins, self.removals, self.temporary, self.caches, self.compilers_caches):
            os.makedirs(folder, exist_ok=True)

    def forget_changes(self) -> None:
        """Remove all that a script has written, except what it has compiled."""
        import tempfile  # It is slow to import, and only the launcher needs it.

        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as doomed:
            for path in (self.twins, self.removals, self.temporary, self.caches, self.changes):
                if os.path.lexists(path):
                    os.rename(path, os.path.join(doomed, os.path.basename(path)))
