"""Write text and tables as LaTeX, and check that LaTeX can print the user's text."""

import re
import shutil
import subprocess
import tempfile
import unicodedata
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pylatexenc.latexencode import unicode_to_latex

from rsvae.config.experiment import Experiment
from rsvae.util.errors import InputError

# TeX would turn these into curly quotation marks.
QUOTES = {'"': r"{\textquotedbl}", "'": r"{\textquotesingle}", "`": r"{\textasciigrave}"}
# The shipped labels and our own tables use these. They print, so LaTeX need not be asked.
PRINTABLE = "λμβ¹₁±−–×’"
# The fonts of both paper templates. `\tracinglostchars=3` makes a missing glyph an error.
FONTS = r"\usepackage[T1]{fontenc}\usepackage{amsmath,amssymb,mathptmx}\tracinglostchars=3"


def escape(text: str) -> str:
    """Return LaTeX that prints `text` literally. A character that it lacks becomes <U+XXXX>."""
    text = re.sub(r"\b'\b", "’", unicodedata.normalize("NFC", text))  # An apostrophe.
    escaped = "".join(map(_escape_character, text))
    # TeX would join -- into a dash, and ,, into a quotation mark.
    escaped = re.sub(r"([-,])(?=\1)", r"\1{}", escaped)
    # After a row's \\, a bracket or a star would be read as its option.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


@cache
def _escape_character(character: str) -> str:
    if not character.isascii() and character not in PRINTABLE and first_unprintable(character):
        return escape(f"<U+{ord(character):04X}>")
    return _to_latex(character)


def _to_latex(character: str) -> str:
    if character.isspace():
        return " "
    if not character.isprintable():
        return escape(f"<U+{ord(character):04X}>")
    converted: str = unicode_to_latex(character, unknown_char_warning=False)
    is_math = r"\ensuremath" in converted and not unicodedata.combining(character)
    if character.isascii() or is_math or "\\" not in converted:
        return QUOTES.get(character, converted)
    # Other commands of pylatexenc may need a package or print a look-alike (H with a bar for Ħ).
    # LaTeX reads the character itself as UTF-8, and stops if it lacks it.
    return character


def check_printable(experiment: Experiment) -> None:
    """Raise InputError if pdfLaTeX cannot print the title, an author or a label.

    LaTeX is started only for text that is not ASCII, and only where it is installed.
    """
    config = experiment.config
    texts = [("title", config.title), *(("authors", name) for name in config.authors)]
    for name in config.datasets:
        texts.append((f"dataset_settings.{name}.label", config.dataset_settings[name].label))
    for name in (*config.models, *(config.point(model).method for model in config.models)):
        texts.append((f"model_settings.{name}.label", config.model_settings[name].label))
    found_in = {
        character: (key, text)
        for key, text in texts
        for character in unicodedata.normalize("NFC", text or "")
        if not character.isascii() and character not in PRINTABLE
    }
    if found_in and (bad := first_unprintable("".join(found_in))):
        key, text = found_in[bad]
        raise InputError(
            f"{key}: pdfLaTeX cannot print {bad!r} (U+{ord(bad):04X}) in {text!r}. "
            "Replace that character"
        )


@cache
def first_unprintable(characters: str) -> str | None:
    """Compile the characters with pdflatex, and return the one at which it stops, if any."""
    if shutil.which("pdflatex") is None:
        return None
    body = "\n".join(rf"\typeout{{trying {ord(one)}}}{_to_latex(one)}\par" for one in characters)
    source = rf"\documentclass{{article}}{FONTS}\begin{{document}}{body}\end{{document}}"
    command = ("pdflatex", "-draftmode", "-interaction=nonstopmode", "-halt-on-error", "text.tex")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text.tex").write_text(source, "utf-8")
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    tried = re.findall(rb"^trying (\d+)", done.stdout, re.MULTILINE)
    return chr(int(tried[-1])) if done.returncode and tried else None


def row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def heading(text: str, columns: int) -> str:
    """Return a row that titles the rows below it. No page break may follow it."""
    cell = rf"\multicolumn{{{columns}}}{{@{{}}l}}{{\emph{{{escape(text)}}}}}"
    return rf"\addlinespace {cell} \\*"


def wrapping(share: float) -> str:
    """Return the type of a text column that takes `share` of the line width."""
    return rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}"


def ragged(text: str) -> str:
    """Return `text` as a left-aligned cell of a `wrapping` column, without the package array."""
    return rf"\rightskip=0pt plus 1fil\relax {escape(text)}" if text else ""


def table(columns: str, header: Sequence[str], rows: Sequence[str]) -> str:
    """Return a tabular that needs only booktabs. `header` and `rows` are LaTeX already."""
    top = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", row(*header), r"\midrule"]
    return "\n".join([*top, *rows, r"\bottomrule", r"\end{tabular}", ""])
