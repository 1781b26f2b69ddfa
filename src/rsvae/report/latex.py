"""Text and tables as LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

from pylatexenc.latexencode import unicode_to_latex


def escape(text: str) -> str:
    """LaTeX that prints the text and does nothing else."""
    composed = re.sub(r"\b'\b", "’", unicodedata.normalize("NFC", text))  # An apostrophe.
    quotes = {'"': r"{\textquotedbl}", "'": r"{\textquotesingle}", "`": r"{\textasciigrave}"}
    letters = (quotes.get(x) or unicode_to_latex(x, unknown_char_warning=False) for x in composed)
    # TeX would join -- into a dash, and ,, into a quotation mark.
    escaped = re.sub(r"([-,])(?=\1)", r"\1{}", "".join(letters))
    # After a row's \\, a bracket or a star would be read as its option.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def heading(text: str, columns: int) -> str:
    """A row that names the rows below it, and stays on their page."""
    cell = rf"\multicolumn{{{columns}}}{{@{{}}l}}{{\emph{{{escape(text)}}}}}"
    return rf"\addlinespace {cell} \\*"


def on_one_page(rows: Sequence[str]) -> list[str]:
    return [*(f"{text}*" for text in rows[:-1]), *rows[-1:]]


def wrapping(share: float) -> str:
    """A column of text, with that share of the line's width."""
    return rf">{{\raggedright\arraybackslash}}p{{{share}\linewidth}}"


def table(columns: str, header: Sequence[str], rows: Sequence[str]) -> str:
    """A table that may break across pages, from rows that are LaTeX already."""
    head = [r"\toprule", row(*header), r"\midrule"]
    top = [r"\providecommand{\tablecaption}{}", rf"\begin{{longtable}}{{@{{}}{columns}@{{}}}}"]
    top += [r"\tablecaption", *head, r"\endfirsthead", *head, r"\endhead"]
    return "\n".join([*top, *rows, r"\bottomrule", r"\end{longtable}", ""])
