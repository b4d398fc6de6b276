"""`score`: figures from stored runs, from the masks of `amg.py` or from a detector's maps."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sameval.batch import Progress, for_each, quiet
from sameval.data.datasets import find_datasets
from sameval.data.pairs import Photo, check_pairs
from sameval.options import Compute, Data, PathName
from sameval.runs import foreign
from sameval.runs.folder import RunFolder, Store
from sameval.scoring.evaluation import Evaluation, Result
from sameval.scoring.scene import Source
from sameval.scoring.selections import PREDICTION, choose_selections
from sameval_models.errors import SamevalError
from sameval_models.storage import locked


def score(
    runs: PathName | Iterable[PathName] = (),
    data: Data | str | None = None,
    *,
    masks: PathName | None = None,
    predictions: PathName | None = None,
    select: str | Sequence[str] = (),
    head: PathName | None = None,
    compute: Compute | None = None,
    output: PathName | None = None,
    name: str | None = None,
    progress: Progress = quiet,
) -> list[Result]:
    """Score stored `runs`, or on `data` a folder of `masks` or `predictions`.

    `output` keeps such a folder as a run called `name`. Only a new `head` needs a model.
    """
    data = Data(data) if isinstance(data, str) else data or Data()
    folders = RunFolder.open_all(runs)
    if bool(folders) + bool(masks) + bool(predictions) > 1:
        raise SamevalError("Give only one of RUN, --masks and --predictions.")
    if (output or name) and not (masks or predictions):
        raise SamevalError("--output and --name go with --masks or --predictions.")
    if output and head:
        raise SamevalError("--output keeps no head's results: use `sameval run --head` for that.")
    if folders:
        evaluations = [open_run(folder, data, select, bool(head), progress) for folder in folders]
    else:
        evaluations = _from_outside(data, masks, predictions, select, bool(head), name, progress)

    with tempfile.TemporaryDirectory() as scratch:
        results = []
        for index, evaluation in enumerate(evaluations):
            if head:
                stored = folders[index].record.identity.get("head_sha256") if folders else None
                store = Store(Path(scratch, str(index)))
                evaluation = _with_head(evaluation, Path(head), stored, compute, store, progress)
            results.append(evaluation.score(progress))
    if output:
        _keep(evaluations[0], Path(output), Path(masks or predictions or ""), progress)
    return results


def open_run(
    folder: RunFolder, data: Data, select: str | Sequence[str], with_head: bool, progress: Progress
) -> Evaluation:
    """A stored run, with the selections that it was made with unless others are asked for."""
    made_with = choose_selections(folder.record.selections)
    selections = choose_selections(select, with_head) if select or with_head else made_with
    sources: dict[str, Source] = {s.needs: folder.store(s.needs) for s in made_with if s.needs}
    dataset = folder.dataset(data)
    pairs = check_pairs(dataset, False, progress)
    return Evaluation(folder.record.name, dataset, pairs, selections, sources)


def _from_outside(
    data: Data,
    masks: PathName | None,
    predictions: PathName | None,
    select: str | Sequence[str],
    with_head: bool,
    name: str | None,
    progress: Progress,
) -> list[Evaluation]:
    given = masks or predictions
    if not (given or select or with_head):
        raise SamevalError("Give a RUN, or --masks or --predictions with a dataset.")
    selections = choose_selections(select, with_head)
    if predictions:
        selections = [PREDICTION, *(selections if select or with_head else [])]
    datasets = find_datasets(data)
    if given and len(datasets) > 1:
        raise SamevalError("--masks and --predictions go with one --dataset.")
    name = name or (Path(given).resolve().name if given else "no-model")
    evaluations = []
    for dataset in datasets:
        pairs = check_pairs(dataset, False, progress)
        photos, sources = [pair.photo for pair in pairs], {}
        if masks:
            sources["masks"] = foreign.amg_masks(Path(masks), photos)
        if predictions:
            sources["predictions"] = foreign.predictions(Path(predictions), photos, progress)
        evaluations.append(Evaluation(name, dataset, pairs, selections, sources))
    return evaluations


def _with_head(
    evaluation: Evaluation,
    path: Path,
    stored_sha256: str | None,
    compute: Compute | None,
    store: Store,
    progress: Progress,
) -> Evaluation:
    """Run the head into `store`, unless the run already holds its results."""
    # Importing ONNX takes longer than most scoring does.
    from sameval.head.detector import Head
    from sameval.runs.evaluate import fill
    from sameval.work.job import Job
    from sameval.work.pools import open_pool

    head, compute = Head.open(path), compute or Compute()
    if head.sha256 == stored_sha256:
        return evaluation
    photos = [pair.photo for pair in evaluation.pairs]
    head.refuse_seen(photos)
    with open_pool(compute) as pool:
        job = Job.of(compute, None, head)
        fill(pool, job, photos, {"head": store}, evaluation.dataset.title, progress)
    return replace(evaluation, sources=evaluation.sources | {"head": store})


def _keep(evaluation: Evaluation, path: Path, origin: Path, progress: Progress) -> None:
    ((kind, source),) = evaluation.sources.items()
    identity = {"kind": f"imported {kind}", "origin": str(origin.resolve())}
    # So that a run of masks can later be scored by any selection of masks.
    made_with = evaluation.selections
    if not any(selection.needs == kind for selection in made_with):
        made_with = [*made_with, *choose_selections(())]
    names = [selection.name for selection in made_with]
    with locked(path, wait=False):
        folder = RunFolder.claim(path, evaluation.name, evaluation.dataset, identity, names)

        def copy(photo: Photo) -> None:
            folder.store(kind).write_plain(photo, source(photo))

        list(for_each(copy, [pair.photo for pair in evaluation.pairs], "Keeping", progress))
