"""The figures printed in Tables I and II of the paper, and ours beside them."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources

from sameval.core.prediction import HEAD
from sameval.scoring.protocols import PROTOCOLS, PUBLISHED, STANDARD
from sameval.scoring.result import Result
from sameval.scoring.selections import SELECTIONS

SOURCE = "Jie and Zhang, When SAM Meets Shadow Detection (arXiv:2305.11513)"
ORACLE = (
    "Oracle: it looks at the ground truth to choose its mask or its prompts, so it is no detector."
)
_NOT_WHOLE = "Not a whole official test split, so not ranked."
_OWN_HEAD = "A head may have been fitted on any data, so it is never ranked."
_MISPRINTS = {
    ("sbu", "SAM (max IoU)"): "As printed. These three figures are the paper's UCF result again.",
    ("ucf", "SAM (max IoU)"): "As printed. The mean of its two errors is 28.82; 30.51 is ISTD's.",
}


@dataclass(frozen=True)
class Entry:
    method: str
    venue: str
    protocol: str
    errors: tuple[float | None, ...]
    """BER, shadow error and non-shadow error."""
    notes: tuple[str, ...]
    comparable: bool
    ours: bool
    rank: int | None = None


def printed(dataset: str) -> list[Entry]:
    text = resources.files(__package__).joinpath("published.csv").read_text("utf-8")
    entries = []
    for row in csv.DictReader(text.splitlines()):
        if row["dataset"] == dataset:
            sam, misprint = not row["venue"], _MISPRINTS.get((dataset, row["method"]))
            errors = [float(row[k]) if row[k] else None for k in ("ber", "shadow", "non_shadow")]
            notes = (ORACLE, *filter(None, [PUBLISHED.note, misprint])) if sam else ()
            protocol, venue = (PUBLISHED if sam else STANDARD).name, row["venue"] or "the paper"
            entries.append(Entry(row["method"], venue, protocol, (*errors,), notes, not sam, False))
    return entries


def _ours(result: Result) -> list[Entry]:
    entries = []
    for row in result.rows:
        if row.subset is not None:
            continue
        selection = SELECTIONS[row.selection]
        bars = list(filter(None, [PROTOCOLS[row.protocol].note]))
        if not result.whole:
            bars.append(_NOT_WHOLE)
        if selection.needs == HEAD or (selection.needs and result.about.by_head):
            bars.append(_OWN_HEAD)
        entries.append(
            Entry(
                method_name(result, row.selection),
                f"{row.images} images",
                row.protocol,
                (row.ber, row.shadow_error, row.non_shadow_error),
                (ORACLE, *bars) if selection.oracle else tuple(bars),
                comparable=not bars and row.ber is not None,
                ours=True,
            )
        )
    return entries


def method_name(result: Result, selection: str | None) -> str:
    """A run and a selection together. The threshold owes nothing to the run that it is part of."""
    run = result.about.label if SELECTIONS[selection].needs else "no model"
    return f"{run}, {selection}" if selection else run


def compare(results: Sequence[Result]) -> list[Entry]:
    """Results on one dataset with its printed rows: those that compare by rank, then the rest.

    Empty if the paper has no figures for that dataset.
    """
    shown = {protocol for result in results for protocol in result.protocols}
    if not (entries := printed(results[0].about.dataset)):
        return []
    entries = [entry for entry in entries if entry.protocol in shown]
    entries += dict.fromkeys(entry for result in results for entry in _ours(result))
    bers = [entry.errors[0] or 0 for entry in entries if entry.comparable]
    ranked = [
        replace(entry, rank=1 + sum(ber < (entry.errors[0] or 0) for ber in bers))
        for entry in entries
        if entry.comparable
    ]
    rest = sorted(
        (e for e in entries if not e.comparable), key=lambda e: e.protocol != STANDARD.name
    )
    return sorted(ranked, key=lambda entry: entry.rank or 0) + rest
