"""The manual's pages, and the code in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")])

_FENCED = re.compile(r"(?ms)^(?:<!-- not run: (?P<excuse>[^\n]+?) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```")


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    place: str  # such as docs/psi.md:12
    excuse: str | None = None  # from a line `<!-- not run: WHY -->` just above it

    @property
    def file_name(self):
        """A block that starts with a comment such as `# count.py` is that file."""
        named = re.match(r"# ([\w-]+\.(?:py|yaml|toml))\b", self.text)
        return named and named[1]


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return [
        Block(
            found["language"],
            found["text"],
            f"{name(page)}:{text.count(chr(10), 0, found.start('text'))}",
            found["excuse"],
        )
        for found in _FENCED.finditer(text)
    ]


def prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def indented_code(page):
    return [textwrap.dedent(text) for text in re.findall(r"(?m)(?<=\n\n)(?:    .*\n)+", prose(page))]


def inline_code(page):
    """In a table, a pipe within code is written with a backslash."""
    return [" ".join(code.replace("\\|", "|").split()) for code in re.findall(r"`([^`]+)`", prose(page))]
