"""A table, apart from how a terminal, a notebook or a report draws it."""

import html
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import Self

from sameval_models.errors import printable

Cell = str | int | float | None


@dataclass(frozen=True)
class Line:
    cells: Sequence[Cell]
    notes: Sequence[str] = ()
    ours: bool = False
    bold: Sequence[int] = ()
    """The columns in which it is the best."""
    section: str | None = None
    """The heading of the lines from this one on."""


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    columns: list[str]
    lines: list[Line]
    remarks: list[str] = field(default_factory=list)
    """Notes on the table as a whole."""
    decimals: dict[str, int] = field(default_factory=dict)
    """For the columns that do not show two."""
    groups: Sequence[tuple[str, int]] = ()
    """Headings above the columns', each with the number of columns that it spans."""
    is_listing: bool = False
    """Whether it has a line for each image, and so is no table for a paper."""

    def lettered(self) -> Self:
        """With the lines' notes as letters in a last column, explained among the remarks."""
        notes = dict.fromkeys(note for line in self.lines for note in line.notes)
        letters = dict(zip(notes, ascii_lowercase, strict=False))
        footnotes = [f"({letter}) {note}" for note, letter in letters.items()]
        table = self.with_notes(lambda notes: " ".join(sorted(letters[note] for note in notes)))
        return replace(table, remarks=footnotes + self.remarks)

    def with_notes(self, write: Callable[[Sequence[str]], str]) -> Self:
        """With a last column of the lines' notes, if they have any."""
        if not any(line.notes for line in self.lines):
            return self
        lines = [replace(x, cells=[*x.cells, write(x.notes)], notes=()) for x in self.lines]
        groups = [*self.groups, ("", 1)] if self.groups else []
        return replace(self, columns=[*self.columns, "Notes"], lines=lines, groups=groups)

    def full_columns(self) -> list[str]:
        """With their groups' headings, for formats that have one row of them."""
        above = [heading for heading, span in self.groups for _ in range(span)]
        pairs = zip(above or [""] * len(self.columns), self.columns, strict=True)
        return [f"{group} {column}".strip() for group, column in pairs]

    def texts(self, line: Line) -> list[str]:
        cells = zip(line.cells, self.columns, strict=True)
        return [cell_text(cell, self.decimals.get(column, 2)) for cell, column in cells]

    def numeric(self) -> list[bool]:
        columns = zip(*(line.cells for line in self.lines), strict=True)
        return [not any(isinstance(cell, str) for cell in column) for column in columns]

    def as_text(self) -> str:
        """The title and the figures, without notes."""
        rows = [self.columns, *map(self.texts, self.lines)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        pads = [str.rjust if is_number else str.ljust for is_number in self.numeric()]
        lines = [
            "  ".join(pad(text, width) for text, pad, width in zip(row, pads, widths, strict=True))
            for row in rows
        ]
        return "\n".join([printable(self.title), *lines])

    def as_html(self) -> str:
        def row(tag: str, texts: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in texts)}</tr>"

        table = self.lettered()
        rows = [row("th", table.columns), *(row("td", table.texts(line)) for line in table.lines)]
        notes = "".join(f"<p><small>{html.escape(note)}</small></p>" for note in table.remarks)
        return f"<table><caption>{html.escape(self.title)}</caption>{''.join(rows)}</table>{notes}"


def is_missing(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_formula(text: str) -> bool:
    """Whether a spreadsheet would run it. A CSV file puts an apostrophe before such text."""
    return text.lstrip().startswith(("=", "+", "-", "@"))


def cell_text(cell: Cell, decimals: int = 2) -> str:
    if is_missing(cell):
        return "-"
    if isinstance(cell, str):
        return printable(cell)
    return f"{cell:.{decimals}f}" if isinstance(cell, float) else str(cell)
