"""`run`: generate what the run folders lack, then score them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from sameval.core.arguments import checked
from sameval.core.batch import Progress, log, quiet
from sameval.core.machine import versions
from sameval.core.options import Compute, Data, PathName
from sameval.core.prediction import BOXES, CLICKS, HEAD, MASKS
from sameval.core.settings import DEFAULT_CLICKS, MAX_CLICKS, Settings
from sameval.data.datasets import CUSTOM, Dataset, find_datasets
from sameval.data.pairs import Pair, check_pairs
from sameval.methods.automatic.generator import Automatic
from sameval.methods.head.detector import Head
from sameval.methods.method import Method
from sameval.methods.prompted.protocols import Boxes, Clicks
from sameval.scoring.opening import Scoring, evaluation_of
from sameval.scoring.result import Result
from sameval.scoring.selections import choose_selections
from sameval.store.record import OWN, RUN
from sameval.store.results import Store
from sameval.store.run import Addition, RunFolder
from sameval.work.filling import fill_stores
from sameval.work.job import ModelChoice
from sameval.work.pools import Pool, open_pool
from sameval_models.catalog import published_name
from sameval_models.errors import SamevalError
from sameval_models.storage import fingerprint, locked


@dataclass(frozen=True)
class _Plan:
    """One run on each dataset: a model, and the methods that its selections need."""

    model: ModelChoice | None
    methods: tuple[Method, ...] = ()
    folder_name: str = "no-model"
    name: str | None = None


@checked
def run(
    data: Data | str,
    compute: Compute | None = None,
    settings: Settings | None = None,
    *,
    select: str | Sequence[str] = (),
    head: PathName | None = None,
    clicks: int = DEFAULT_CLICKS,
    sweep: Mapping[str, Iterable[float]] | None = None,
    measure: str | Sequence[str] = (),
    protocol: str | None = None,
    name: str | None = None,
    output: PathName | None = None,
    progress: Progress = quiet,
) -> list[Result]:
    """Evaluate each model on each dataset, going on from whatever the run folders already hold.

    `sweep` gives values for some of the settings, and every combination is a run. The results come
    by dataset, then by model, then by combination.
    """
    compute, scoring = compute or Compute(), Scoring.of(measure, protocol)
    selections = choose_selections(select, with_head=head is not None)
    stores = list(dict.fromkeys(s.needs for s in selections if s.needs))
    variants = (settings or Settings()).swept(sweep or {})
    detector = None if head is None else Head.open(Path(head))
    if HEAD in stores and not detector:
        raise SamevalError("--select head needs --head FILE, which `sameval fit` writes.")
    if sweep and MASKS not in stores:
        raise SamevalError(
            "--sweep moves the generator's settings, and no selection uses its masks."
        )
    if not 1 <= clicks <= MAX_CLICKS:
        raise SamevalError(f"--clicks must be from 1 to {MAX_CLICKS}, not {clicks}.")
    datasets = find_datasets(data)
    all_pairs = [check_pairs(dataset, True, progress) for dataset in datasets]
    if detector:
        detector.refuse_seen(pair.photo for pairs in all_pairs for pair in pairs)

    with ExitStack() as stack:
        parent = Path(output or "runs")
        if output:  # Locked first, so that one which cannot be written is refused at once.
            stack.enter_context(locked(parent, wait=False))
        pool, plans = None, [_Plan(None, name=name)]
        if stores:
            pool = stack.enter_context(open_pool(compute))
            names: Sequence[PathName | None] = compute.models or (None,)
            models = [ModelChoice.of(model, compute, detector) for model in names]
            plans = _plans(models, variants, stores, detector, clicks, name)
        is_one_folder = bool(output) and len(datasets) == len(plans) == 1 and not sweep
        if output and not is_one_folder and RUN.holds(parent):
            raise SamevalError(f"--output: {parent} is one run, and cannot hold several.")
        if sweep:  # A lock on each of a thousand folders would be too many open files.
            stack.enter_context(locked(parent / ".sweep", wait=False))

        folders: list[list[RunFolder]] = []
        for dataset, pairs in zip(datasets, all_pairs, strict=True):
            folders.append([])
            for plan in plans:
                path = parent if is_one_folder else parent / f"{_slug(dataset)}-{plan.folder_name}"
                addition = _addition(plan, dataset, pairs, [s.name for s in selections])
                with ExitStack() as briefly:
                    if not is_one_folder:
                        (briefly if sweep else stack).enter_context(locked(path, wait=False))
                    folders[-1].append(RunFolder.claim(path, addition))

        results = []
        for dataset, pairs, own in zip(datasets, all_pairs, folders, strict=True):
            for _, group in itertools.groupby(zip(plans, own, strict=True), lambda p: p[0].model):
                _fill(pool, dict(group), dataset, pairs, progress)
            for folder in own:
                evaluation = evaluation_of(folder, dataset, pairs, selections, scoring)
                results.append(evaluation.score(progress))
    return results


def _plans(
    models: list[ModelChoice],
    variants: list[Settings],
    stores: list[str],
    head: Head | None,
    clicks: int,
    name: str | None,
) -> list[_Plan]:
    plans: dict[str, _Plan] = {}
    swept = [key for key in vars(variants[0]) if len({vars(v)[key] for v in variants}) > 1]
    for model, variant in itertools.product(models, variants):
        settings = variant.for_family(model.exported.family)
        known = {MASKS: Automatic(settings), BOXES: Boxes(), CLICKS: Clicks(clicks), HEAD: head}
        methods = tuple(filter(None, (known[store] for store in stores)))
        traits = [model.exported.manifest.architecture] if len(models) > 1 else []
        traits += [f"{key} {vars(settings)[key]}" for key in swept]
        folder = _folder_name(model, settings, head, clicks if CLICKS in stores else DEFAULT_CLICKS)
        plans.setdefault(folder, _Plan(model, methods, folder, name and ", ".join([name, *traits])))
    return list(plans.values())


def _addition(
    plan: _Plan, dataset: Dataset, pairs: Sequence[Pair], selections: list[str | None]
) -> Addition:
    recipes = {method.store: method.recipe() for method in plan.methods}
    addition = Addition(dataset, pairs, {"kind": OWN}, recipes, selections, plan.name)
    if not plan.model:
        return addition
    labels = plan.model.labels()
    for method in plan.methods:
        if isinstance(method, Head):
            labels["head"] = method.path.name
    origin = addition.origin | plan.model.identity()
    return replace(addition, origin=origin, labels=labels)


def _fill(
    pool: Pool | None,
    folders: dict[_Plan, RunFolder],
    dataset: Dataset,
    pairs: Sequence[Pair],
    progress: Progress,
) -> None:
    """All the runs of one model on one dataset, in one pass over its images."""
    stores: dict[Method, list[Store]] = defaultdict(list)
    for plan, folder in folders.items():
        log.info("Run folder: %s", folder.path)
        for method in plan.methods:
            stores[method].append(folder.store(method.store))

    def record(environment: dict[str, str]) -> None:
        for folder in folders.values():
            folder.add_environment(environment)

    if pool and (model := next(iter(folders)).model):
        fill_stores(pool, model, stores, pairs, f"Segmenting {dataset.title}", progress, record)
    else:
        record({"device": "none"} | versions())


def _slug(dataset: Dataset) -> str:
    if dataset.name == CUSTOM:
        return f"{CUSTOM}-{fingerprint(dataset.location['images'])[:8]}"
    return dataset.name if dataset.split == "test" else f"{dataset.name}-{dataset.split}"


def _folder_name(model: ModelChoice, settings: Settings, head: Head | None, clicks: int) -> str:
    """The model, followed by whatever is not the default. Stored runs are found again by it."""
    manifest, recipe = model.exported.manifest, settings.recipe()
    parts = [manifest.architecture]
    if not published_name(manifest.sha256):
        parts.append(manifest.sha256[:8])
    if model.precision != "fp32":
        parts.append(model.precision)
    if recipe != Settings().for_family(model.exported.family).recipe():
        parts.append(fingerprint({k: v for k, v in recipe.items() if v is not None})[:8])
    if clicks != DEFAULT_CLICKS:
        parts.append(f"clicks-{clicks}")
    if head:
        parts.append(f"head-{head.sha256[:8]}")
    return "-".join(parts)
