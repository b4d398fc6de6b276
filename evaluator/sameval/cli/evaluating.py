"""The options of the commands that lead to figures: run, score, report and show."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameval
from sameval.cli.app import ONE_PROCESS, Json, numbers, with_groups
from sameval.cli.options import Compare, HeadFile, Measures, ProtocolName, RunName, Select
from sameval.core.options import Compute, Data
from sameval.core.settings import DEFAULT_CLICKS, Settings
from sameval_models.errors import SamevalError


@with_groups()
def run(
    data: Data,
    compute: Compute,
    settings: Settings,
    select: Select = None,
    head: HeadFile = None,
    clicks: Annotated[
        int, Option(metavar="N", help="The most clicks for --select click.")
    ] = DEFAULT_CLICKS,
    sweep: Annotated[
        list[str] | None,
        Option(metavar="NAME=X,X", help="Run each of these values of a setting. Repeatable."),
    ] = None,
    measure: Measures = None,
    protocol: ProtocolName = None,
    name: RunName = None,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="The run folder. By default one under ./runs.")
    ] = None,
    compare: Compare = False,
    json: Json = False,
) -> None:
    """Generate masks for a dataset, store them and score them. --model is repeatable here.

    Example: sameval run --dataset ucf --root data --model vit_b
    """
    from sameval.cli.terminal import print_results, progress

    swept: dict[str, list[float]] = {}
    for text in sweep or []:
        setting, equals, values = text.partition("=")
        if not equals:
            raise SamevalError(f"--sweep takes NAME=V1,V2,..., not {text!r}.")
        swept.setdefault(setting.strip(), []).extend(numbers("--sweep", values))
    with progress() as shown:
        results = sameval.run(
            data,
            compute,
            settings,
            select=select or (),
            head=head,
            clicks=clicks,
            sweep=swept,
            measure=measure or (),
            protocol=protocol,
            name=name,
            output=output,
            progress=shown,
        )
    print_results(results, json, compare)


@with_groups(*ONE_PROCESS)
def score(
    data: Data,
    compute: Compute,
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN]...", help="Run folders.")] = None,
    masks: Annotated[Path | None, Option(metavar="DIR", help="Masks that amg.py wrote.")] = None,
    predictions: Annotated[
        Path | None, Option(metavar="DIR", help="Another detector's maps.")
    ] = None,
    cut_off: Annotated[int, Option(metavar="N", help="Maps mark what is above this grey.")] = 125,
    resize: Annotated[
        str | None,
        Option(metavar="HOW", help="stretch or pad: how the maps came by another shape."),
    ] = None,
    select: Select = None,
    measure: Measures = None,
    protocol: ProtocolName = None,
    head: HeadFile = None,
    output: Annotated[Path | None, Option(metavar="RUN", help="Keep them as a run.")] = None,
    name: RunName = None,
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
            measure=measure or (),
            protocol=protocol,
            cut_off=cut_off,
            resize=resize,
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
    measure: Measures = None,
    protocol: ProtocolName = None,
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

    Example: sameval report runs --output report
    """
    from sameval.cli.terminal import print_path, progress

    with progress() as shown:
        page = sameval.report(
            runs,
            output,
            data,
            select=select or (),
            measure=measure or (),
            protocol=protocol,
            images=image or (),
            save_masks=save_masks,
            seed=seed,
            progress=shown,
        )
    print_path(page)


@with_groups("dataset", "split", "limit", "list_file", "dataset_name")
def show(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder.")],
    image: Annotated[str, Argument(metavar="IMAGE", help="The name of one of its images.")],
    data: Data,
    select: Select = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="A .png or .pdf. By default IMAGE-errors.png.")
    ] = None,
) -> None:
    """Draw one image with its ground truth, SAM's masks and each selection's errors.

    Example: sameval show runs/demo-vit_b synthetic-1
    """
    from sameval.cli.terminal import print_path

    print_path(sameval.show(run, image, output, data, select=select or ()))
