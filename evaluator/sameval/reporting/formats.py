"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from sameval.core.table import Cell, Line, Table, cell_text, is_formula, is_missing

_FLOAT_LINES = 48
_COLUMN_POINTS = 240
"""The width of a column in a usual two-column paper."""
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
        if isinstance(cell, str):
            return f"'{cell_text(cell)}" if is_formula(cell) else cell_text(cell)
        return None if is_missing(cell) else cell

    table, text = table.with_notes(" ".join), io.StringIO()
    csv.writer(text).writerows(
        [map(safe, table.full_columns()), *(map(safe, line.cells) for line in table.lines)]
    )
    return text.getvalue()


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        text = re.sub(r"([\\`*_\[\]|~$#!])", r"\\\1", cell_text(text))
        return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")

    def row(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    table = table.lettered()
    rows = [
        row(map(escape, table.full_columns())),
        row("---:" if numeric else "---" for numeric in table.numeric()),
    ]
    for line in table.lines:
        if line.section:
            rows.append(row([f"*{escape(line.section)}*", *[""] * (len(line.cells) - 1)]))
        texts = enumerate(map(escape, table.texts(line)))
        rows.append(row(f"**{text}**" if index in line.bold else text for index, text in texts))
    parts = [f"## {escape(table.title)}", "\n".join(rows), *map(escape, table.remarks)]
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    """pdfLaTeX stops at most characters past Latin-1's letters, so those become their codes."""
    return "".join(
        _LATEX.get(c, c) if _PLAIN_TEX.match(c) else f"{{[}}U+{ord(c):04X}{{]}}"
        for c in cell_text(text)
    )


def as_latex(table: Table) -> str:
    """They need booktabs and graphicx, and a list of images needs longtable."""
    table = table.lettered()
    lines = _longtable(table) if table.is_listing else _floats(table)
    return "\n".join(lines) + "\n"


def _floats(table: Table) -> list[str]:
    """They fit a column of a two-column paper, or else its page."""
    rows = [table.columns, *map(table.texts, table.lines)]
    points = sum(4 * max(map(len, column)) + 8 for column in zip(*rows, strict=True))
    kind = "table" if points <= 1.1 * _COLUMN_POINTS else "table*"
    text = []
    for number, first in enumerate(range(0, len(table.lines), _FLOAT_LINES)):
        text += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_title(table)}, continued}}" if first else _caption(table),
            r"\sbox0{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{_alignments(table)}}}",
            r"\toprule",
            *_latex_groups(table),
            _row(map(_latex, table.columns)),
            r"\midrule",
            *_latex_body(table, table.lines[first : first + _FLOAT_LINES]),
            r"\bottomrule",
            r"\end{tabular}}}",
            r"\usebox0\par\smallskip\parbox{\wd0}{%",
            *_notes(table),
            "}",
            rf"\end{{{kind}}}",
        ]
        if number % 10 == 9:  # LaTeX holds only so many floats.
            text.append(r"\clearpage")
    return text


def _longtable(table: Table) -> list[str]:
    """It cannot be scaled to the page, so its headings are stacked and long names wrap."""

    def stacked(heading: str) -> str:
        return (
            r"\shortstack[r]{" + r"\\".join(rf"\strut {_latex(w)}" for w in heading.split()) + "}"
        )

    def row(line: Line) -> str:
        name, *figures = table.texts(line)
        pieces = (_latex(name[first : first + 8]) for first in range(0, len(name), 8))
        return _row([r"\raggedright " + r"\allowbreak{}".join(pieces), *figures])

    head = [r"\toprule", _row(map(stacked, table.columns)), r"\midrule"]
    return [
        r"\begingroup\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{p{{0.28\linewidth}}{_alignments(table)[1:]}}}",
        _row([_caption(table)]),
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        *map(row, table.lines),
        r"\bottomrule",
        r"\end{longtable}",
        *_notes(table),
        r"\endgroup",
    ]


def _alignments(table: Table) -> str:
    return "".join("r" if is_number else "l" for is_number in table.numeric())


def _title(table: Table) -> str:
    return _latex(re.sub(r"^Table I+: ", "", table.title))  # LaTeX numbers it.


def _caption(table: Table) -> str:
    return rf"\caption{{{_title(table)}}}\label{{tab:{table.name}}}"


def _notes(table: Table) -> list[str]:
    return [rf"\par{{\scriptsize\raggedright {_latex(note)}\par}}" for note in table.remarks]


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_groups(table: Table) -> list[str]:
    cells, rules, first = [], "", 1
    for heading, span in table.groups:
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex(heading)}}}")
        if heading:
            rules += rf"\cmidrule(lr){{{first}-{first + span - 1}}}"
        first += span
    return [_row(cells), rules] if cells else []


def _latex_body(table: Table, lines: Sequence[Line]) -> list[str]:
    rows: list[str] = []
    numeric = table.numeric()
    for line in lines:
        if line.section:
            heading = rf"\multicolumn{{{len(numeric)}}}{{l}}{{\emph{{{_latex(line.section)}}}}}"
            rows += [r"\midrule", _row([heading])] if rows else [_row([heading])]
        cells = []
        for index, text in enumerate(table.texts(line)):
            text = text.replace("-", "$-$") if numeric[index] and text != "-" else _latex(text)
            cells.append(rf"\textbf{{{text}}}" if line.ours or index in line.bold else text)
        rows.append(_row(cells))
    return rows


def latex_document(tables: Sequence[Table]) -> str:
    """A two-column document that sets every table, and cites every source."""
    lines = [
        r"\documentclass[twocolumn]{article}",
        r"\usepackage[margin=20mm]{geometry}",
        r"\usepackage{booktabs,graphicx,longtable}",
        r"\begin{document}",
    ]
    for number, table in enumerate(table for table in tables if not table.is_listing):
        lines.append(rf"\input{{{table.name}.tex}}" + (r"\clearpage" if number % 8 == 7 else ""))
    lines += [r"\clearpage\nocite{*}\bibliographystyle{plain}\bibliography{../sources}\onecolumn"]
    lines += [rf"\input{{{table.name}.tex}}\clearpage" for table in tables if table.is_listing]
    return "\n".join([*lines, r"\end{document}"]) + "\n"


FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}
