"""The figures printed in Tables I and II of the paper, and ours beside them."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import resources

from sameval.scoring.evaluation import Result
from sameval.scoring.protocols import PUBLISHED, STANDARD
from sameval.scoring.selections import HEAD

SOURCE = "Jie and Zhang, When SAM Meets Shadow Detection (arXiv:2305.11513)"
ORACLE = "Oracle: it looks at the ground truth to choose its mask, so it is no detector."
OTHER_PROTOCOL = (
    "The published protocol divides by predicted pixels, as the script of the paper's authors "
    "does. It does not compare with the standard one."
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
            notes = (ORACLE, OTHER_PROTOCOL, *filter(None, [misprint])) if sam else ()
            protocol, venue = (PUBLISHED if sam else STANDARD).name, row["venue"] or "the paper"
            entries.append(Entry(row["method"], venue, protocol, (*errors,), notes, not sam, False))
    return entries


def _ours(result: Result, name: str) -> list[Entry]:
    selections = {selection.name: selection for selection in result.evaluation.selections}
    entries = []
    for row in result.rows:
        if row.subset is None:
            selection, standard = selections[row.selection], row.protocol == STANDARD.name
            bars = {OTHER_PROTOCOL: not standard, _NOT_WHOLE: not result.whole}
            reasons = [
                note for note, holds in (bars | {_OWN_HEAD: selection is HEAD}).items() if holds
            ]
            method = [name if selection.needs else "no model", row.selection]
            entries.append(
                Entry(
                    ", ".join(filter(None, method)),
                    f"{row.images} images",
                    row.protocol,
                    (row.ber, row.shadow_error, row.non_shadow_error),
                    (*[ORACLE] * selection.oracle, *reasons),
                    comparable=not reasons and row.ber is not None,
                    ours=True,
                )
            )
    return entries


def compare(results: Sequence[Result], names: Sequence[str]) -> list[Entry]:
    """Results on one dataset with its printed rows: those that compare by rank, then the rest.

    Empty if the paper has no figures for that dataset and split.
    """
    dataset = results[0].evaluation.dataset
    if not dataset.official_size or not (entries := printed(dataset.name)):
        return []
    for result, name in zip(results, names, strict=True):
        entries += _ours(result, name)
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
