"""Making the predictions that stores and output folders lack."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from sameval.core.batch import Progress, for_each, log
from sameval.core.options import Compute
from sameval.core.rle import Rle
from sameval.core.settings import Settings
from sameval.data.folders import photos_at
from sameval.data.maps import CUT_OFF
from sameval.data.pairs import Pair, check_photos
from sameval.methods.head.detector import Head
from sameval.methods.method import Method
from sameval.store.outputs import STATE, OutputFolder, OutputForm
from sameval.store.results import Store
from sameval.work.job import Job, ModelChoice
from sameval.work.pools import Pool, open_pool, spread
from sameval_models.families import Family
from sameval_models.folders import Identity
from sameval_models.storage import locked


def fill_stores(
    pool: Pool,
    model: ModelChoice,
    stores: Mapping[Method, Sequence[Store]],
    pairs: Sequence[Pair],
    stage: str,
    progress: Progress,
    on_environment: Callable[[dict[str, str]], None] = lambda _: None,
) -> None:
    """Run each method on the pairs for which one of its stores has nothing whole and current."""

    def lacking(pair: Pair) -> tuple[Method, ...]:
        return tuple(m for m in stores if not all(store.holds(pair) for store in stores[m]))

    found = zip(pairs, list(for_each(lacking, pairs, "Checking the run", progress)), strict=True)
    todo = {pair.photo.name: (pair, methods) for pair, methods in found if methods}

    def jobs() -> Iterator[Job]:
        for pair, methods in todo.values():
            reads_truth = any(method.reads_truth for method in methods)
            truth = Rle.from_pixels(pair.truth.read() > CUT_OFF) if reads_truth else None
            yield Job(model, methods, pair.photo, truth)

    for job, outcome in spread(pool, jobs(), len(todo), stage, progress):
        on_environment(outcome.environment)
        for method, prediction in zip(job.methods, outcome.predictions, strict=True):
            for store in stores[method]:
                store.write(todo[job.photo.name][0], prediction, method.reads_truth)


def fill_output(
    input: Path,
    output: Path,
    form: OutputForm,
    compute: Compute,
    method_for: Callable[[Family], Method],
    head: Head | None,
    more: Identity,
    progress: Progress,
) -> None:
    """Run a method on the photos at `input` that `output` lacks. `more` adds to its identity."""
    photos, name = check_photos(photos_at(input), progress), compute.one_model()
    with open_pool(compute) as pool, locked(output / STATE, wait=False):
        folder = OutputFolder(output, form, photos)
        model = ModelChoice.of(name, compute, head)
        method = method_for(family := model.exported.family)
        defaults = Settings().for_family(family).recipe() | {"soft": False}
        folder.claim(model.identity() | method.recipe() | more, defaults)
        jobs = [Job(model, (method,), photo) for photo in photos if not folder.is_done(photo)]
        for job, outcome in spread(pool, jobs, len(jobs), "Segmenting", progress):
            folder.save(job.photo, outcome.predictions[0])
    log.info("%s: %d done now, %d before", output, len(jobs), len(photos) - len(jobs))
