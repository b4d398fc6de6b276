"""`run`: generate what a dataset's run folder lacks, then score it."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sameval.batch import Progress, for_each, log, quiet
from sameval.data.datasets import CUSTOM, Dataset, find_datasets
from sameval.data.pairs import Photo, check_pairs
from sameval.head.detector import Head
from sameval.masks import amg
from sameval.options import Compute, Data, PathName
from sameval.runs.folder import RunFolder, Store
from sameval.scoring.evaluation import Evaluation, Result
from sameval.scoring.selections import HEAD, choose_selections
from sameval.settings import Settings
from sameval.work.job import Job
from sameval.work.pools import Pool, open_pool, spread
from sameval_models.catalog import published_name
from sameval_models.errors import SamevalError
from sameval_models.storage import digest, locked


def run(
    data: Data | str,
    compute: Compute | None = None,
    settings: Settings | None = None,
    *,
    select: str | Sequence[str] = (),
    head: PathName | None = None,
    output: PathName | None = None,
    progress: Progress = quiet,
) -> list[Result]:
    """Evaluate SAM on each dataset, going on from whatever its run folder already holds."""
    compute, settings = compute or Compute(), settings or Settings()
    selections = choose_selections(select, with_head=head is not None)
    detector = None if head is None else Head.open(Path(head))
    if HEAD in selections and not detector:
        raise SamevalError("--select head needs --head FILE, which `sameval fit` writes.")
    datasets = find_datasets(data)
    all_pairs = [check_pairs(dataset, True, progress) for dataset in datasets]
    if detector:
        detector.refuse_seen(pair.photo for pairs in all_pairs for pair in pairs)

    with ExitStack() as stack:
        if output:  # Locked first, so that one which cannot be written is refused at once.
            stack.enter_context(locked(Path(output), wait=False))
        job, pool = None, None
        if any(selection.needs for selection in selections):
            pool = stack.enter_context(open_pool(compute))
            job = Job.of(compute, settings, detector)

        name, folders = _name(job), []
        identity = {"kind": "sameval"} | (job.identity() if job else {})
        for dataset in datasets:
            path = Path(output or "runs", f"{_slug(dataset)}-{name}")
            if output and len(datasets) == 1:
                path = Path(output)
            else:
                stack.enter_context(locked(path, wait=False))
            names = [selection.name for selection in selections]
            device = pool.description if pool else "none"
            folders.append(RunFolder.claim(path, name, dataset, identity, names, device))

        results = []
        for dataset, pairs, folder in zip(datasets, all_pairs, folders, strict=True):
            log.info("Run folder: %s", folder.path)
            stores = {s.needs: folder.store(s.needs) for s in selections if s.needs}
            if job and pool:
                fill(pool, job, [pair.photo for pair in pairs], stores, dataset.title, progress)
            results.append(Evaluation(name, dataset, pairs, selections, {**stores}).score(progress))
    return results


def fill(
    pool: Pool,
    job: Job,
    photos: Sequence[Photo],
    stores: dict[str, Store],
    title: str,
    progress: Progress,
) -> None:
    """Make what the stores of `masks` and of the `head` lack, or hold for an older photo."""

    def missing(store: Store) -> list[Photo]:
        absent = for_each(lambda p: store.get(p) is None, photos, "Checking the run", progress)
        return [photo for photo, lacks in zip(photos, list(absent), strict=True) if lacks]

    if store := stores.get("masks"):
        task, stage = replace(job, head=None), f"Segmenting {title}"
        for photo, found in spread(pool, task, missing(store), stage, progress):
            store.write(photo, amg.records(found.masks))
    if store := stores.get("head"):
        task, stage = replace(job, settings=None), f"Detecting in {title}"
        for photo, found in spread(pool, task, missing(store), stage, progress):
            store.write_plain(photo, [found.shadow] if found.shadow else [])


def _short(content: object) -> str:
    return digest(json.dumps(content, sort_keys=True).encode())[:8]


def _slug(dataset: Dataset) -> str:
    if dataset.name == CUSTOM:
        return f"{CUSTOM}-{_short(dataset.location['images'])}"
    return dataset.name if dataset.split == "test" else f"{dataset.name}-{dataset.split}"


def _name(job: Job | None) -> str:
    """The model, followed by whatever is not the default."""
    if job is None:
        return "no-model"
    manifest, settings = job.model.manifest, (job.settings or Settings()).decisive()
    parts = [
        manifest.architecture,
        not published_name(manifest.sha256) and manifest.sha256[:8],
        job.precision != "fp32" and job.precision,
        settings != Settings().decisive() and _short(settings),
        job.head and f"head-{job.head.sha256[:8]}",
    ]
    return "-".join(part for part in parts if isinstance(part, str))
