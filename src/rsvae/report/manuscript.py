"""Find the figures, tables and numbers that a paper's LaTeX names, before any of them exists."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAIN = "paper.tex"
IMAGE_SUFFIXES = (".pdf", ".png", ".jpg", ".jpeg")
# An argument with a # or a backslash belongs to a macro's definition, and is not a name.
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
CONDITIONS = {rf"\\iffigure\s*\{{{NAME}\}}": ".pdf", rf"\\iftable\s*\{{{NAME}\}}": ".tex"}
INCLUDED = rf"\\(?:input|include)\s*\{{{NAME}\}}"
GRAPHICS_PATH = r"\\graphicspath\s*\{((?:\s*\{[^{}]*\})*)\s*\}"
BARE_IMAGE = rf"\\includegraphics{OPTIONS}\{{([^{{}}#\\/]+)\}}"
# Comments and verbatim text. An escaped \\ or \% is matched so that it starts no comment.
IGNORED = re.compile(
    r"%[^\n]*|\\verb(?P<mark>[^a-zA-Z\s]).*?(?P=mark)|\\iffalse\b.*?\\(?:else|fi)\b"
    r"|\\begin\{(?P<block>verbatim|comment)\}.*?\\end\{(?P=block)\}|\\end\{document\}.*"
    r"|(?P<escaped>\\[\\%])",
    re.DOTALL,
)


class Manuscript(NamedTuple):
    named: dict[str, Path]
    """The file name of each result, and the first source file that names it."""
    optional: set[str]
    """The results that the paper tests for with \\iffigure or \\iftable."""


def read(sources: Path) -> Manuscript:
    """Scan paper.tex in the folder `sources`, and every file that it includes."""
    manuscript, texts = Manuscript({}, set()), _texts(sources)
    declared = "".join(re.findall(GRAPHICS_PATH, "\n".join(texts.values())))
    image_folders = [sources / folder for folder in re.findall(r"\{([^{}]*)\}", declared)]
    for source, text in texts.items():
        for file in _files(USES, text):
            manuscript.named.setdefault(file, source)
        manuscript.optional.update(_files(CONDITIONS, text))
        # With figures/ in \graphicspath, a bare name is a result unless the user has that image.
        if sources / "figures" in image_folders:
            for file in _files({BARE_IMAGE: ".pdf"}, text):
                if not any(is_present(folder / file) for folder in (sources, *image_folders)):
                    manuscript.named.setdefault(file, source)
    return manuscript


def is_present(path: Path) -> bool:
    """Tell whether LaTeX finds a file for `path`: without its suffix, or as another image type."""
    suffixes = IMAGE_SUFFIXES if path.suffix == ".pdf" else (path.suffix,)
    return any(map(Path.is_file, [path.with_suffix(""), *map(path.with_suffix, suffixes)]))


def _texts(sources: Path) -> dict[Path, str]:
    """Return the text of paper.tex and of each included file, without comments."""
    texts, queue = {}, [sources / MAIN]
    for source in filter(Path.is_file, queue):  # The queue grows during the loop.
        text = source.read_text("utf-8", errors="replace")
        texts[source] = IGNORED.sub(lambda match: match["escaped"] or "", text)
        for name in re.findall(INCLUDED, texts[source]):
            included = sources / f"{name.strip().removesuffix('.tex')}.tex"
            if included.resolve() not in map(Path.resolve, queue):
                queue.append(included)
    return texts


def _files(patterns: dict[str, str], text: str) -> Iterator[str]:
    for pattern, suffix in patterns.items():
        for name in re.findall(pattern, text):
            yield name if name.endswith((suffix, ".png", ".jpg")) else name + suffix
