"""The options of the commands for unlabelled photos: generate, segment, and fit and detect."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameval
from sameval.cli.app import ONE_PROCESS, numbers, with_groups
from sameval.cli.options import Input, Output
from sameval.core.options import Compute, Data
from sameval.core.settings import Settings


@with_groups()
def generate(
    input: Input,
    output: Output,
    compute: Compute,
    settings: Settings,
    convert_to_rle: Annotated[
        bool, Option("--convert-to-rle", help="One JSON of COCO RLEs a photo, in place of PNGs.")
    ] = False,
    uncompressed_rle: Annotated[
        bool, Option("--uncompressed-rle", help="The same, with each RLE as a list of counts.")
    ] = False,
) -> None:
    """Write all of SAM's masks for each photo, as Meta's amg.py does.

    Example: sameval generate --input photos --output masks --convert-to-rle
    """
    from sameval.cli.terminal import progress

    forms = {"convert_to_rle": convert_to_rle, "uncompressed_rle": uncompressed_rle}
    with progress() as shown:
        sameval.generate(input, output, compute, settings, **forms, progress=shown)


@with_groups(*ONE_PROCESS)
def segment(
    photo: Annotated[Path, Argument(metavar="PHOTO", help="An image file.")],
    output: Annotated[Path, Option(metavar="FILE", help="The mask. An overlay goes beside it.")],
    compute: Compute,
    point: Annotated[
        list[str] | None, Option(metavar="X,Y", help="A pixel on the object. Repeatable.")
    ] = None,
    negative: Annotated[
        list[str] | None, Option(metavar="X,Y", help="A pixel off the object. Repeatable.")
    ] = None,
    box: Annotated[str | None, Option(metavar="X0,Y0,X1,Y1", help="A box around it.")] = None,
) -> None:
    """Find the mask for some clicks or a box.

    Example: sameval segment photo.jpg --point 200,150 --output mask.png
    """
    from sameval.cli.terminal import print_path, progress

    points = [numbers("--point", text) for text in point or []]
    negatives = [numbers("--negative", text) for text in negative or []]
    corners = None if box is None else numbers("--box", box)
    with progress():
        paths = sameval.segment(
            photo, output, compute, points=points, negatives=negatives, box=corners
        )
    for path in paths:
        print_path(path)


@with_groups(*ONE_PROCESS, "dataset_name")
def fit(
    output: Annotated[Path, Option(metavar="FILE", help="The head to write.")],
    data: Data,
    compute: Compute,
    colour_only: Annotated[
        bool, Option("--colour-only", help="Leave SAM out, to see what it adds.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same head.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the head that is at --output.")
    ] = False,
) -> None:
    """Fit a small shadow detector on SAM's encoder and the image's colours.

    Example: sameval fit --dataset sbu --model sam2.1_hiera_base_plus --output head.onnx
    """
    from sameval.cli.terminal import print_path, progress

    with progress() as shown:
        sameval.fit(
            data,
            output,
            compute,
            colour_only=colour_only,
            seed=seed,
            overwrite=overwrite,
            progress=shown,
        )
    print_path(output)


@with_groups()
def detect(
    head: Annotated[Path, Option(metavar="FILE", help="A head from `sameval fit`.")],
    input: Input,
    output: Output,
    compute: Compute,
    soft: Annotated[bool, Option("--soft", help="Write grey maps in place of masks.")] = False,
) -> None:
    """Find shadows in unlabelled photos, and write masks and overlays.

    Example: sameval detect --head head.onnx --input photos --output shadows
    """
    from sameval.cli.terminal import progress

    with progress() as shown:
        sameval.detect(input, output, head, compute, soft=soft, progress=shown)
