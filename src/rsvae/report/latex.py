"""Text and tables as LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

from pylatexenc.latexencode import unicode_to_latex

from rsvae.config.fields import is_printable
from rsvae.report.intervals import Estimate


def escape(text: str) -> str:
    """LaTeX that prints the text and does nothing else. A letter it lacks becomes its code."""
    composed = re.sub(r"\b'\b", "’", unicodedata.normalize("NFC", text))  # An apostrophe.
    composed = re.sub(r"[\r\n\t]", " ", composed)
    composed = "".join(x if is_printable(x) else f"<U+{ord(x):04X}>" for x in composed)
    quotes = {'"': r"{\textquotedbl}", "'": r"{\textquotesingle}", "`": r"{\textasciigrave}"}
    letters = (quotes.get(x) or unicode_to_latex(x, unknown_char_warning=False) for x in composed)
    # TeX would join -- into a dash, and ,, into a quotation mark.
    escaped = re.sub(r"([-,])(?=\1)", r"\1{}", "".join(letters))
    # After a row's \\, a bracket or a star would be read as its option.
    return "{}" + escaped if escaped.startswith(("[", "*")) else escaped


def estimate(value: Estimate, decimals: int, *, bold: bool) -> str:
    text = escape(value.text(decimals).replace(" ", ""))
    return rf"\textbf{{{text}}}" if bold else text


def row(*cells: str) -> str:
    return " & ".join(cells) + r" \\"


def heading(text: str, columns: int) -> str:
    """A row that names the rows below it, and stays on their page."""
    cell = rf"\multicolumn{{{columns}}}{{@{{}}l}}{{\emph{{{escape(text)}}}}}"
    return rf"\addlinespace {cell} \\*"


def wrapping(share: float) -> str:
    """A column of text that takes that share of the line's width. Its cells are `ragged`."""
    return rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}"


def ragged(cell: str) -> str:
    """Without the package array, whose \\raggedright columns a journal's class may not load."""
    return rf"\rightskip=0pt plus 1fil\relax {cell}" if cell else ""


def table(columns: str, header: Sequence[str], rows: Sequence[str]) -> str:
    """A tabular that needs only the package booktabs, from rows that are LaTeX already."""
    top = [rf"\begin{{tabular}}{{@{{}}{columns}@{{}}}}", r"\toprule", row(*header), r"\midrule"]
    return "\n".join([*top, *rows, r"\bottomrule", r"\end{tabular}", ""])
