"""`--sweep`: one of a script's own arguments with several values, and how to put each on its command line."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pyprof.model.errors import UsageError

_SWEEP = re.compile(r"(?P<option>[-+]{0,2}\w[\w.@/-]*)(?P<joiner>[= ])(?P<values>.*)", re.DOTALL)
_OVERRIDE = re.compile(r"\+{0,2}[A-Za-z_][\w.@/]*=.*")  # as Hydra takes its settings


class Sweep(NamedTuple):
    option: str  # as the user wrote it, with or without dashes
    values: tuple[str, ...]
    joiner: str = "="  # or a space, for an option whose value is a word of its own

    @staticmethod
    def parse(text: str) -> "Sweep":
        if not (match := _SWEEP.fullmatch(text)):
            raise UsageError(f"--sweep {text}: this is not like batch-size=8,16,32")
        return Sweep.of(match["option"], match["values"].split(","), match["joiner"])

    @staticmethod
    def of(option: str, values: Iterable[object], joiner: str = "=") -> "Sweep":
        distinct = tuple(dict.fromkeys(str(value).strip() for value in values))
        if not distinct or "" in distinct:
            raise UsageError(f"--sweep {option}: a value is missing; give them like {option}=8,16,32")
        return Sweep(option, distinct, joiner)

    @property
    def name(self) -> str:
        return self.option.lstrip("-+")

    def applied(self, arguments: Sequence[str], value: str, script: str | None) -> list[str]:
        """The script's arguments with this value. `script` is its file, unless it is a module."""
        placeholder = "{" + self.name + "}"
        if any(placeholder in word for word in arguments):
            return [word.replace(placeholder, value) for word in arguments]
        words = list(arguments)
        end = words.index("--") if "--" in words else len(words)
        places = [place for place in range(end) if self._is_named_by(words[place])]
        for place in places:
            option, equals, _ = words[place].partition("=")
            if equals:
                words[place] = f"{option}={value}"
            elif place + 1 < end and not words[place + 1].startswith("--"):
                words[place + 1] = value
            else:
                raise UsageError(f"--sweep {self.name}: the script's {option} is given no value to replace")
        if not places:
            words[end:end] = self._as_new(value, arguments, script)
        return words

    def _is_named_by(self, word: str) -> bool:
        option, equals, _ = word.partition("=")
        return (option.startswith("-") or bool(equals)) and plain_name(option) == plain_name(self.name)

    def _as_new(self, value: str, arguments: Sequence[str], script: str | None) -> list[str]:
        """The words for an argument that was left at its default. The script's source shows how to spell it."""
        if self.option != self.name:
            return [f"{self.option}={value}"] if self.joiner == "=" else [self.option, value]
        source = Path(script).read_text(errors="replace") if script and Path(script).is_file() else ""
        for option in re.findall(r"""["'](--?\w[\w.-]*)["']""", source):
            if plain_name(option) == plain_name(self.name):
                return [option, value]
        takes_overrides = bool(arguments) and all(map(_OVERRIDE.fullmatch, arguments))
        if takes_overrides or re.search(r"\bhydra\.main\b|\bOmegaConf\.from_cli\b", source):
            return [f"{self.name}={value}"]
        return [f"--{self.name}={value}"]


def plain_name(option: str) -> str:
    """Parsers differ in whether they write `batch-size` or `batch_size`, so both are one name here."""
    return option.lstrip("-+").replace("_", "-")


def check_distinct(sweeps: Sequence[Sweep]) -> None:
    names = [plain_name(sweep.name) for sweep in sweeps]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"--sweep {repeated} is given twice; list all its values in one")
