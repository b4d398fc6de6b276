"""From a run folder to an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sameval.core.batch import Progress
from sameval.core.options import SHADOW, Data
from sameval.core.prediction import IMPORTED
from sameval.data.datasets import CUSTOM, Dataset
from sameval.data.pairs import Pair, check_pairs
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.measures import Measure, choose_measures
from sameval.scoring.protocols import choose_protocols
from sameval.scoring.result import About
from sameval.scoring.selections import PREDICTION, Selection, choose_selections
from sameval.store.run import RunFolder


@dataclass(frozen=True)
class Scoring:
    """The figures that were asked for."""

    measures: Sequence[Measure]
    protocols: Sequence[str]

    @classmethod
    def of(cls, measure: str | Sequence[str] = (), protocol: str | None = None) -> Self:
        return cls(choose_measures(measure), choose_protocols(protocol))


def about(dataset: Dataset, name: str) -> About:
    known_as = (dataset.name == CUSTOM and dataset.given_name) or dataset.name
    target = dataset.target or SHADOW
    return About(name, name, known_as, dataset.title, dataset.official_size, target)


def evaluation_of(
    folder: RunFolder,
    dataset: Dataset,
    pairs: Sequence[Pair],
    selections: Sequence[Selection],
    scoring: Scoring,
    remarks: Sequence[str] = (),
) -> Evaluation:
    record = folder.record
    facts = replace(
        about(dataset, record.title),
        label=", ".join(record.traits()),
        settings=record.settings(),
        by_head=IMPORTED in record.stores and "head" in record.labels,
    )
    sources = {kind: folder.store(kind) for kind in record.stores}
    return Evaluation(
        facts, pairs, selections, sources, scoring.measures, scoring.protocols, remarks
    )


def open_run(
    folder: RunFolder,
    data: Data,
    asked: Sequence[Selection],
    scoring: Scoring,
    progress: Progress,
    checked: dict[object, Sequence[Pair]] | None = None,
) -> Evaluation:
    """A stored run, with the selections that it was made with unless others are `asked` for.

    `checked` lets several runs on the same images check them once.
    """
    dataset, remarks = folder.dataset(data), []
    key = (*dataset.location.items(), dataset.name, dataset.split, dataset.target, *dataset.names)
    checked = {} if checked is None else checked
    pairs = checked[key] = checked.get(key) or check_pairs(dataset, False, progress)
    if changed := folder.changed_truth(pairs):
        remarks.append(f"The ground truth of {changed} images has changed since the run was made.")

    selections = list(asked)
    if not asked:
        selections, partial = _covering(folder, pairs)
        remarks += [
            f"{s.label} is left out, since it has not run on all the images." for s in partial
        ]
    elif IMPORTED in folder.record.stores:  # Others stand beside the detector, not in its place.
        selections = list(dict.fromkeys([PREDICTION, *asked]))
    return evaluation_of(folder, dataset, pairs, selections, scoring, remarks)


def _covering(folder: RunFolder, pairs: Sequence[Pair]) -> tuple[list[Selection], list[Selection]]:
    """The run's selections whose stores have every image, and the rest. If no store has, the run
    is unfinished, and all stay so that scoring says what is missing."""
    selections = choose_selections(folder.record.selections)
    stores = {s.needs: folder.store(s.needs) for s in selections if s.needs}
    whole = [kind for kind, store in stores.items() if all(store.path(p).exists() for p in pairs)]
    partial = [s for s in selections if whole and s.needs and s.needs not in whole]
    return [s for s in selections if s not in partial], partial
