"""Tables of results, apart from how the terminal or the report draws them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from string import ascii_lowercase
from typing import Self

from sameval.scoring.evaluation import Result
from sameval.scoring.literature import ORACLE, OTHER_PROTOCOL, SOURCE, compare
from sameval.scoring.protocols import STANDARD

Cell = str | int | float | None
ERRORS = ["BER", "Shadow error", "Non-shadow error"]


@dataclass(frozen=True)
class Line:
    cells: Sequence[Cell]
    notes: Sequence[str] = ()
    ours: bool = False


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
        lines = [Line([*line.cells, write(line.notes)], ours=line.ours) for line in self.lines]
        return replace(self, columns=[*self.columns, "Notes"], lines=lines)

    def texts(self, line: Line) -> list[str]:
        cells = zip(line.cells, self.columns, strict=True)
        return [cell_text(cell, self.decimals.get(column, 2)) for cell, column in cells]

    def numeric(self) -> list[bool]:
        columns = zip(*(line.cells for line in self.lines), strict=True)
        return [not any(isinstance(cell, str) for cell in column) for column in columns]


def is_missing(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def cell_text(cell: Cell, decimals: int = 2) -> str:
    if is_missing(cell):
        return "-"
    if isinstance(cell, str):  # A file's name may hold a line break, or a terminal's escape codes.
        return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in cell)
    return f"{cell:.{decimals}f}" if isinstance(cell, float) else str(cell)


def results_table(result: Result) -> Table:
    evaluation = result.evaluation
    selections = {selection.name: selection for selection in evaluation.selections}
    subsets = any(row.subset for row in result.rows)
    lines = []
    for row in result.rows:
        selection = selections[row.selection]
        part: list[Cell] = [row.subset or "all", row.images] if subsets else []
        cells = [row.protocol, *part, selection.label]
        notes = [ORACLE] * selection.oracle + [OTHER_PROTOCOL] * (row.protocol != STANDARD.name)
        lines.append(Line([*cells, row.ber, row.shadow_error, row.non_shadow_error], notes))
    columns = ["Protocol", *["Subset", "Images"] * subsets, "Selection", *ERRORS]
    title = f"{evaluation.dataset.title}: {evaluation.name}, {result.extent}"
    return Table("results", title, columns, lines, result.notes)


def comparison_tables(results: Sequence[Result], names: Sequence[str]) -> list[Table]:
    """The paper's Tables I and II with our rows, one table for each dataset."""
    tables = []
    for group in grouped(result.evaluation.dataset.title for result in results):
        dataset = results[group[0]].evaluation.dataset
        if entries := compare([results[i] for i in group], [names[i] for i in group]):
            lines = [
                Line([e.rank, e.method, *e.errors, e.protocol, e.venue], e.notes, e.ours)
                for e in entries
            ]
            number = 2 if dataset.name == "cuhk" else 1
            tables.append(
                Table(
                    f"table-{number}-{dataset.name}",
                    f"Table {'I' * number}: {dataset.title}, beside published results",
                    ["Rank", "Method", *ERRORS, "Protocol", "Source"],
                    lines,
                    [f"Published rows are as printed in {SOURCE}."],
                )
            )
    return tables


def grouped(keys: Iterable[object]) -> list[list[int]]:
    """The indices of equal keys."""
    groups: dict[object, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(key, []).append(index)
    return list(groups.values())
