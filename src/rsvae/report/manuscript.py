"""The figures, tables and numbers that a paper's LaTeX names. Nothing is compiled."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAIN = "paper.tex"
# With a # or a backslash, it is part of a macro's definition and no name.
NAME = r"([^{}#\\]+)"
OPTIONS = r"\*?\s*(?:\[[^\]]*\]\s*)?"
# Each way to name a result, and the suffix of its file if the name has none.
USES = {
    rf"\\resultfigure{OPTIONS}\{{{NAME}\}}": ".pdf",
    rf"\\includegraphics{OPTIONS}\{{(?:\./)?figures/{NAME}\}}": ".pdf",
    rf"\\resulttable{OPTIONS}\{{{NAME}\}}": ".tex",
    rf"\\input\s*\{{(?:\./)?tables/{NAME}\}}": ".tex",
    rf"\\resultnumber\s*\{{{NAME}\}}": ".txt",
}
TESTS = {rf"\\iffigure\s*\{{{NAME}\}}": ".pdf", rf"\\iftable\s*\{{{NAME}\}}": ".tex"}
INCLUDED = rf"\\(?:input|include)\s*\{{{NAME}\}}"
UNREAD = re.compile(
    r"%[^\n]*|\\verb(?P<mark>[^a-zA-Z\s]).*?(?P=mark)|\\iffalse\b.*?\\(?:else|fi)\b"
    r"|\\begin\{(?P<block>verbatim|comment)\}.*?\\end\{(?P=block)\}|\\end\{document\}.*"
    r"|(?P<escaped>\\[\\%])",
    re.DOTALL,
)


class Manuscript(NamedTuple):
    named: dict[str, Path]
    """The name of each result's file, and the source that names it."""
    optional: set[str]
    """Those that it asks about, with \\iffigure or \\iftable."""


def read(sources: Path) -> Manuscript:
    """From paper.tex and all that it includes."""
    manuscript, chapters = Manuscript({}, set()), [sources / MAIN]
    for chapter in filter(Path.is_file, chapters):  # The list grows as it is read.
        text = chapter.read_text("utf-8", errors="replace")
        text = UNREAD.sub(lambda match: match["escaped"] or "", text)
        for file in _files(USES, text):
            manuscript.named.setdefault(file, chapter)
        manuscript.optional.update(_files(TESTS, text))
        for name in re.findall(INCLUDED, text):
            included = sources / f"{name.strip().removesuffix('.tex')}.tex"
            if included.resolve() not in map(Path.resolve, chapters):
                chapters.append(included)
    return manuscript


def _files(patterns: dict[str, str], text: str) -> Iterator[str]:
    for pattern, suffix in patterns.items():
        for name in re.findall(pattern, text):
            yield name if name.endswith((suffix, ".png", ".jpg")) else name + suffix
