"""The tables that the terminal and the report share."""

from collections import defaultdict
from collections.abc import Sequence

from sameval.core.options import SHADOW
from sameval.core.table import Cell, Line, Table
from sameval.data.catalog import DATASETS
from sameval.scoring.literature import ORACLE, SOURCE, compare
from sameval.scoring.measures import MEASURES
from sameval.scoring.protocols import PROTOCOLS
from sameval.scoring.result import Result
from sameval.scoring.selections import SELECTIONS

MEASURE_DECIMALS = {measure.title: measure.decimals for measure in MEASURES.values()}


def error_columns(target: str = SHADOW) -> list[str]:
    return ["BER", f"{target[:1].upper()}{target[1:]} error", f"Non-{target} error"]


def oracle_notes(selection: str | None) -> list[str]:
    return [ORACLE] if SELECTIONS[selection].oracle else []


def results_table(result: Result) -> Table:
    about, has_subsets = result.about, any(row.subset for row in result.rows)
    lines = []
    for row in result.rows:
        cells: list[Cell] = [row.protocol]
        if has_subsets:
            cells += [row.subset or "all", row.images]
        cells += [SELECTIONS[row.selection].label, row.ber, row.shadow_error, row.non_shadow_error]
        # The measures do not depend on the protocol, so they stand once.
        cells += [v if row.protocol == result.protocols[0] else None for v in row.measures.values()]
        notes = [*oracle_notes(row.selection), *filter(None, [PROTOCOLS[row.protocol].note])]
        lines.append(Line(cells, notes))
    columns = ["Protocol", "Subset", "Images"] if has_subsets else ["Protocol"]
    columns += ["Selection", *error_columns(about.target)]
    columns += [MEASURES[name].title for name in result.rows[0].measures]
    title = f"{about.dataset_title}: {about.label}, {result.extent}"
    return Table("results", title, columns, lines, result.notes, MEASURE_DECIMALS)


def overview_table(results: Sequence[Result]) -> Table:
    """Several runs' BERs side by side, under the first of their protocols."""
    protocol = results[0].protocols[0]
    selections = list(dict.fromkeys(name for result in results for name in result.selections))
    lines = []
    for result in results:
        rows = [row for row in result.rows if row.protocol == protocol and row.subset is None]
        bers = {row.selection: row.ber for row in rows}
        cells: list[Cell] = [result.about.dataset_title, result.about.label, len(result.counts)]
        lines.append(Line([*cells, *(bers.get(name) for name in selections)]))
    columns = ["Dataset", "Run", "Images", *(SELECTIONS[name].label for name in selections)]
    oracles = [SELECTIONS[name].label for name in selections if SELECTIONS[name].oracle]
    remarks = [f"Oracles, which look at the ground truth: {', '.join(oracles)}."] if oracles else []
    remarks += filter(None, [PROTOCOLS[protocol].note])
    return Table(
        "overview", f"All runs: BER under the {protocol} protocol", columns, lines, remarks
    )


def comparison_tables(results: Sequence[Result]) -> list[Table]:
    """The paper's Tables I and II with our rows, one table for each dataset."""
    by_dataset = defaultdict(list)
    for result in results:
        if result.about.official_size:
            by_dataset[result.about.dataset].append(result)
    tables = []
    for dataset, group in by_dataset.items():
        if entries := compare(group):
            lines = [
                Line([e.rank, e.method, *e.errors, e.protocol, e.venue], e.notes, e.ours)
                for e in entries
            ]
            number, roman = (2, "II") if dataset == "cuhk" else (1, "I")
            tables.append(
                Table(
                    f"table-{number}-{dataset}",
                    f"Table {roman}: {DATASETS[dataset].title}, beside published results",
                    ["Rank", "Method", *error_columns(), "Protocol", "Source"],
                    lines,
                    [f"Published rows are as printed in {SOURCE}."],
                )
            )
    return tables
