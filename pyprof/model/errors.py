"""Errors that reach the user as one line, and warnings that are counted."""

import re
from collections import Counter

# Records keep a trace's warnings as text, those of earlier releases too, so the text has to tell.
_TELLS_OF_LOSS = re.compile(
    r"\bis cut off\b|recording has not ended|is missing or (damaged|unusable)|left out a damaged part"
    r"|left out (GPU work|an allocation|an event|a line|a record|a part|an entry)\b"
)


class PyprofError(Exception):
    """A failure that the user can act on. Commands print it and exit 1."""


class InputError(PyprofError):
    """A file that cannot be used."""

    def __init__(self, file: object, cause: str) -> None:
        super().__init__(str(file), cause)
        self.file = str(file)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class UsageError(PyprofError):
    """Options that make no sense. Commands print it and exit 2."""


class Warnings(Counter[str]):
    """How often each warning was given. Messages hold no counts, so that equal ones add up."""

    def add(self, message: str, count: int = 1) -> None:
        if count:
            self[message] += int(count)

    def losses(self) -> list[str]:
        """The warnings that say that a part of the recording is missing."""
        return list(filter(_TELLS_OF_LOSS.search, self))

    def lines(self) -> list[str]:
        return [message if count == 1 else f"{message} ({count:,} times)" for message, count in self.items()]
