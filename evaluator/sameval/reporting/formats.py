"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable

from sameval.tables import Cell, Table, cell_text, is_missing

_PAGE_LINES = 40
_PLAIN_TEX = re.compile(r"[ -~À-ÏÑ-Ýß-ïñ-ýÿ]")
_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*-"},
    **{char: rf"\texttt{{\char{ord(char)}}}" for char in '"`'},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def as_csv(table: Table) -> str:
    """With full precision, and notes in full."""

    def safe(cell: Cell) -> Cell:
        if isinstance(cell, str):  # A spreadsheet would run these as formulas.
            return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + cell_text(cell)
        return None if is_missing(cell) else cell

    table, text = table.with_notes(" ".join), io.StringIO()
    csv.writer(text).writerows([table.columns, *(map(safe, line.cells) for line in table.lines)])
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", cell_text(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    table = table.lettered()
    rows = [
        row(map(escape, table.columns)),
        row("---:" if numeric else "---" for numeric in table.numeric()),
        *(row(map(escape, table.texts(line))) for line in table.lines),
    ]
    parts = [f"## {escape(table.title)}", "\n".join(rows), *map(escape, table.remarks)]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    """pdfLaTeX stops at most characters past Latin-1's letters, so those become their codes."""
    return "".join(
        _LATEX.get(c, c) if _PLAIN_TEX.match(c) else f"{{[}}U+{ord(c):04X}{{]}}"
        for c in cell_text(text)
    )


def as_latex(table: Table) -> str:
    """A float that needs booktabs, or for more than a page of lines a longtable."""

    def row(cells: Iterable[str]) -> str:
        return " & ".join(cells) + r" \\"

    def cell(text: str, numeric: bool, ours: bool) -> str:
        text = text.replace("-", "$-$") if numeric and text != "-" else _latex(text)
        return rf"\textbf{{{text}}}" if ours else text

    table = table.lettered()
    numeric = table.numeric()
    columns = "".join("r" if is_number else "l" for is_number in numeric)
    head = [r"\toprule", row(map(_latex, table.columns)), r"\midrule"]
    body = [
        row(
            cell(text, kind, line.ours)
            for text, kind in zip(table.texts(line), numeric, strict=True)
        )
        for line in table.lines
    ]
    title = re.sub(r"^Table I+: ", "", table.title)  # LaTeX numbers it.
    caption = rf"\caption{{{_latex(title)}}}"
    notes = [rf"\par{{\footnotesize\raggedright {_latex(note)}\par}}" for note in table.remarks]
    if len(body) > _PAGE_LINES:
        start = [rf"\begin{{longtable}}{{{columns}}}", caption + r" \\", *head, r"\endfirsthead"]
        lines = [*start, *head, r"\endhead", *body, r"\bottomrule", r"\end{longtable}", *notes]
    else:
        start = [r"\begin{table}[htbp]", r"\centering\small", caption]
        tabular = [
            rf"\begin{{tabular}}{{{columns}}}",
            *head,
            *body,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        lines = [*start, *tabular, r"\smallskip", *notes, r"\end{table}"]
    return "\n".join(lines) + "\n"


def latex_document(tables: Iterable[Table]) -> str:
    """A document that sets every table."""
    packages = [r"\usepackage[margin=15mm]{geometry}", r"\usepackage{booktabs,longtable}"]
    inputs = [rf"\input{{{table.name}.tex}}\clearpage" for table in tables]
    lines = [r"\documentclass{article}", *packages, r"\begin{document}", *inputs, r"\end{document}"]
    return "\n".join(lines) + "\n"


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
