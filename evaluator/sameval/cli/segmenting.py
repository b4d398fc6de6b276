"""The commands for unlabelled photos: generate, and fit and detect."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sameval
from sameval.cli.app import with_groups
from sameval.options import Compute, Data
from sameval.settings import Settings

Input = Annotated[Path, Option(metavar="FILE|DIR", help="A photo, or a folder of them.")]
Output = Annotated[Path, Option(metavar="DIR", help="Where the results go.")]


@with_groups()
def generate(
    input: Input,
    output: Output,
    compute: Compute,
    settings: Settings,
    convert_to_rle: Annotated[
        bool, Option("--convert-to-rle", help="One JSON of COCO RLEs a photo, in place of PNGs.")
    ] = False,
) -> None:
    """Write all of SAM's masks for each photo, as Meta's amg.py does.

    Example: sameval generate --input photos --output masks --convert-to-rle
    """
    from sameval.cli.terminal import progress

    with progress() as shown:
        sameval.generate(
            input, output, compute, settings, convert_to_rle=convert_to_rle, progress=shown
        )


@with_groups("workers", "scheduler")
def fit(
    output: Annotated[Path, Option(metavar="FILE", help="The head to write.")],
    data: Data,
    compute: Compute,
    colour_only: Annotated[
        bool, Option("--colour-only", help="Leave SAM out, to see what it adds.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same head.")] = 0,
) -> None:
    """Fit a small shadow detector on SAM's encoder and the image's colours.

    Example: sameval fit --dataset sbu --model vit_b --output head.onnx
    """
    from sameval.cli.terminal import progress

    with progress() as shown:
        sameval.fit(data, output, compute, colour_only=colour_only, seed=seed, progress=shown)
    print(output)


@with_groups()
def detect(
    head: Annotated[Path, Option(metavar="FILE", help="A head from `sameval fit`.")],
    input: Input,
    output: Output,
    compute: Compute,
) -> None:
    """Find shadows in unlabelled photos, and write masks and overlays.

    Example: sameval detect --head head.onnx --input photos --output shadows
    """
    from sameval.cli.terminal import progress

    with progress() as shown:
        sameval.detect(input, output, head, compute, progress=shown)
