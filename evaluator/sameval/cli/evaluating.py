"""The commands that lead to figures: run, score, report and show."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameval
from sameval.cli.app import Json, with_groups
from sameval.options import Compute, Data
from sameval.settings import Settings

Select = Annotated[list[str] | None, Option(metavar="NAME")]
HeadFile = Annotated[Path | None, Option(metavar="FILE", help="A head from `sameval fit`.")]
Compare = Annotated[bool, Option("--compare", help="Also show the paper's tables.")]


@with_groups()
def run(
    data: Data,
    compute: Compute,
    settings: Settings,
    select: Select = None,
    head: HeadFile = None,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. By default one under ./runs.")
    ] = None,
    compare: Compare = False,
    json: Json = False,
) -> None:
    """Generate masks for a dataset, store them and score them.

    Example: sameval run --dataset ucf --root data --model vit_b
    """
    from sameval.cli.terminal import print_results, progress

    with progress() as shown:
        results = sameval.run(
            data, compute, settings, select=select or (), head=head, output=output, progress=shown
        )
    print_results(results, json, compare)


@with_groups("workers", "scheduler")
def score(
    data: Data,
    compute: Compute,
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN]...", help="Run folders.")] = None,
    masks: Annotated[Path | None, Option(metavar="DIR", help="Masks that amg.py wrote.")] = None,
    predictions: Annotated[
        Path | None, Option(metavar="DIR", help="Another detector's maps.")
    ] = None,
    select: Select = None,
    head: HeadFile = None,
    output: Annotated[Path | None, Option(metavar="RUN", help="Keep them as a run.")] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="Their name in tables.")] = None,
    compare: Compare = False,
    json: Json = False,
) -> None:
    """Score a stored run, or other programs' results. Only a new --head needs a model.

    Example: sameval score runs/ucf-vit_h --select union --compare
    """
    from sameval.cli.terminal import print_results, progress

    with progress() as shown:
        results = sameval.score(
            runs or (),
            data,
            masks=masks,
            predictions=predictions,
            select=select or (),
            head=head,
            compute=compute,
            output=output,
            name=name,
            progress=shown,
        )
    print_results(results, json, compare)


@with_groups("dataset", "split")
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    output: Annotated[Path, Option(metavar="DIR", help="Where the page and its parts go.")],
    data: Data,
    select: Select = None,
    image: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Draw this, not the best, median and worst. Repeatable."),
    ] = None,
    save_masks: Annotated[
        bool, Option("--save-masks", help="Also save every selected mask as a PNG.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="The bootstrap's seed.")] = 0,
) -> None:
    """Write tables and figures for a paper, and one page that shows them all.

    Example: sameval report runs/ucf-vit_h runs/ucf-vit_b --output report
    """
    from sameval.cli.terminal import progress

    with progress() as shown:
        page = sameval.report(
            runs,
            output,
            data,
            select=select or (),
            images=image or (),
            save_masks=save_masks,
            seed=seed,
            progress=shown,
        )
    print(page)


@with_groups("dataset", "split", "limit", "list_file")
def show(
    run: Annotated[Path, Argument(help="A run folder.")],
    image: Annotated[str, Argument(help="The name of one of its images.")],
    data: Data,
    select: Select = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="A .png or .pdf. By default IMAGE-errors.png.")
    ] = None,
) -> None:
    """Draw one image with its ground truth, SAM's masks and each selection's errors.

    Example: sameval show runs/demo-vit_b synthetic-1
    """
    print(sameval.show(run, image, output, data, select=select or ()))
