"""`score`: figures from stored runs, from the masks of `amg.py` or from a detector's maps."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from sameval.core.arguments import checked
from sameval.core.batch import Progress, for_each, quiet
from sameval.core.machine import versions
from sameval.core.options import Compute, Data, PathName
from sameval.core.prediction import HEAD
from sameval.data.datasets import Dataset, find_datasets
from sameval.data.maps import CUT_OFF, RESIZES, check_cut_off
from sameval.data.pairs import Pair, check_pairs
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.opening import Scoring, about, open_run
from sameval.scoring.result import Result
from sameval.scoring.selections import PREDICTION, Selection, choose_selections
from sameval.store.foreign import AmgMasks, Maps
from sameval.store.results import Store
from sameval.store.run import Addition, RunFolder
from sameval_models.errors import SamevalError, check_choice, refuse
from sameval_models.storage import locked


@checked
def score(
    runs: PathName | Iterable[PathName] = (),
    data: Data | str | None = None,
    *,
    masks: PathName | None = None,
    predictions: PathName | None = None,
    select: str | Sequence[str] = (),
    measure: str | Sequence[str] = (),
    protocol: str | None = None,
    cut_off: int = CUT_OFF,
    resize: str | None = None,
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
    scoring, folders = Scoring.of(measure, protocol), RunFolder.open_all(runs)
    asked = choose_selections(select, bool(head)) if select or head else []
    given = masks or predictions
    check_cut_off(cut_off)
    if resize is not None:
        check_choice("--resize", resize, RESIZES)
    if sum(map(bool, (folders, masks, predictions))) > 1:
        raise SamevalError("Give only one of RUN, --masks and --predictions.")
    if not (folders or given or asked):
        raise SamevalError("Give a RUN, or --masks or --predictions with a dataset.")
    if (output or name) and not given:
        raise SamevalError("--output and --name go with --masks or --predictions.")
    if (resize or cut_off != CUT_OFF) and not predictions:
        raise SamevalError("--resize and --cut-off go with --predictions.")
    if output and head:
        raise SamevalError("--output keeps no head's results: use `sameval run --head` for that.")

    pairs_of: dict[object, Sequence[Pair]] = {}
    evaluations = [open_run(f, data, asked, scoring, progress, pairs_of) for f in folders]
    datasets = [] if folders else find_datasets(data)
    if given and len(datasets) > 1:
        raise SamevalError("--masks and --predictions go with one --dataset.")
    source: AmgMasks | Maps | None = None
    for dataset in datasets:
        pairs = check_pairs(dataset, False, progress)
        if masks:
            source = AmgMasks(Path(masks), dataset)
        if predictions:
            source = Maps(Path(predictions), dataset, pairs, cut_off, resize, progress)
        evaluations.append(_from_outside(source, name, dataset, pairs, asked, scoring))

    with tempfile.TemporaryDirectory() as scratch:
        results = []
        for index, evaluation in enumerate(evaluations):
            if head:
                store = Store(Path(scratch, str(index)))
                stored = folders[index].record.identity.get("head_sha256") if folders else None
                evaluation = _with_head(evaluation, Path(head), stored, compute, store, progress)
            results.append(evaluation.score(progress))
    if output and source:
        _keep(source, datasets[0], evaluations[0], Path(output), progress)
    return results


def _from_outside(
    source: AmgMasks | Maps | None,
    name: str | None,
    dataset: Dataset,
    pairs: Sequence[Pair],
    asked: list[Selection],
    scoring: Scoring,
) -> Evaluation:
    facts, figures = about(dataset, "no model"), (scoring.measures, scoring.protocols)
    if source is None:
        return Evaluation(facts, pairs, asked, {}, *figures)
    name = name or source.folder.resolve().name
    by_head = "head" in source.labels
    facts = replace(facts, run=name, label=name, settings=source.recipe, by_head=by_head)
    selections = (
        [PREDICTION, *asked] if isinstance(source, Maps) else asked or choose_selections(())
    )
    return Evaluation(facts, pairs, selections, {source.kind: source}, *figures, source.notes)


def _with_head(
    evaluation: Evaluation,
    path: Path,
    stored_sha256: str | None,
    compute: Compute | None,
    scratch: Store,
    progress: Progress,
) -> Evaluation:
    """Run the head into `scratch`, unless the run already holds all its results."""
    # Importing ONNX takes longer than most scoring does.
    from sameval.methods.head.detector import Head
    from sameval.work.filling import fill_stores
    from sameval.work.job import ModelChoice
    from sameval.work.pools import open_pool

    head, compute, pairs = Head.open(path), compute or Compute(), evaluation.pairs
    own = evaluation.sources.get(HEAD)
    if head.sha256 == stored_sha256 and isinstance(own, Store) and all(map(own.holds, pairs)):
        return evaluation
    head.refuse_seen(pair.photo for pair in pairs)
    with open_pool(compute) as pool:
        model = ModelChoice.of(compute.one_model(), compute, head)
        stage = f"Detecting in {evaluation.about.dataset_title}"
        fill_stores(pool, model, {head: [scratch]}, pairs, stage, progress)
    return replace(evaluation, sources={**evaluation.sources, HEAD: scratch})


def _keep(
    source: AmgMasks | Maps,
    dataset: Dataset,
    evaluation: Evaluation,
    path: Path,
    progress: Progress,
) -> None:
    selections, pairs = evaluation.selections, evaluation.pairs
    if not any(selection.needs == source.kind for selection in selections):
        selections = [*selections, *choose_selections(())]  # So that the run shows its masks.
    hashes = for_each(source.source_hash, dataset.names, "Keeping")
    addition = Addition(
        dataset,
        pairs,
        {"kind": f"imported {source.kind}", "origin": str(source.folder.resolve())},
        {source.kind: source.recipe},
        [selection.name for selection in selections],
        evaluation.about.run,
        source.labels,
        dict(zip(dataset.names, hashes, strict=True)),
    )
    with locked(path, wait=False):
        old = RunFolder.existing(path)
        if old and old.record.identity.get("kind") == addition.origin["kind"]:
            _refuse_a_blend(old, source, dataset)
        folder = RunFolder.claim(path, addition)
        folder.add_environment({"device": "none"} | versions())
        store = folder.store(source.kind)
        list(for_each(lambda pair: store.write(pair, source(pair)), pairs, "Keeping", progress))


def _refuse_a_blend(old: RunFolder, source: AmgMasks | Maps, dataset: Dataset) -> None:
    """Results that this command does not replace must be those that the source still holds."""

    def is_stale(name: str) -> bool:
        try:
            return source.source_hash(name) != old.record.sources.get(name)
        except SamevalError:
            return True

    chosen, known = set(dataset.names), set(dataset.all_names())
    rest = [name for name in old.record.images if name not in chosen and name in known]
    changed = (
        [name for name in old.record.images if name in known and is_stale(name)] if rest else []
    )
    refuse(
        (f"{name} has another result now" for name in changed),
        f"{old.path} holds earlier results from {source.folder}. To replace them, score all its "
        f"images ({len(rest)} are left out here); or choose another --output",
    )
