"""The manual's pages, and the code in them."""

import re
import shlex
from typing import NamedTuple

from tests.conftest import ROOT

PAGES = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "FAQs.md", ROOT / "CHANGELOG.md", ROOT / "README.md"]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_LOOP = re.compile(r"^for (\w+) in (\S+).*?; do\n(.*?)^done\n", re.MULTILINE | re.DOTALL)


class Command(NamedTuple):
    text: str
    shown: str = ""  # what the page gives as its output

    @property
    def words(self):
        return shlex.split(self.text, comments=True)


def blocks(page):
    """The language and text of each."""
    return _FENCE.findall(page.read_text())


def prose(page):
    return _FENCE.sub("", page.read_text())


def inline_code(page):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose(page))]


def commands(language, text):
    """A loop gives its first round."""
    if language == "console":
        return [Command(*part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    if language != "sh":
        return []
    text = _LOOP.sub(lambda loop: loop[3].replace(f"${loop[1]}", loop[2]), text.replace("\\\n", " "))
    lines = re.findall(r"(?:'[^']*'|[^'\n])+", text)
    return [Command(line.strip()) for line in lines if line.strip()]
