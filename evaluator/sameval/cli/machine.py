"""The commands about this machine: export, models, bench and doctor."""

import json as json_text
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameval
from sameval.cli.app import Json, with_groups
from sameval.options import Compute, Data
from sameval.settings import Settings


def export(
    model: Annotated[str | None, Argument(help="vit_b, vit_l or vit_h (the default).")] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FILE", help="Your own weights: safetensors or .pth.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write, in place of the cache.")
    ] = None,
) -> None:
    """Download a model and write it as ONNX graphs.

    Example: sameval export vit_b --output sam-vit_b
    """
    from sameval.cli.terminal import progress

    with progress():
        exported = sameval.export(model, checkpoint=checkpoint, output=output)
    print(exported.folder)


def models() -> None:
    """List the models that exist, and those that are exported.

    Example: sameval models
    """
    from sameval.cli.terminal import print_table
    from sameval.diagnosis import models_table

    print_table(models_table())


@with_groups("workers", "scheduler")
def bench(
    compute: Compute,
    settings: Settings,
    data: Data,
    input: Annotated[
        Path | None, Option(metavar="FILE|DIR", help="Photos to time. By default the demo's.")
    ] = None,
    warmup: Annotated[int, Option(metavar="N", help="Images to run before timing.")] = 1,
    repeat: Annotated[int, Option(metavar="N", help="Times to go through the photos.")] = 1,
    json: Json = False,
) -> None:
    """Time mask generation on this machine, stage by stage.

    Example: sameval bench --model vit_b --input photos --limit 10
    """
    from sameval.cli.terminal import print_table, progress

    with progress() as shown:
        timing = sameval.bench(
            input, compute, settings, data=data, warmup=warmup, repeat=repeat, progress=shown
        )
    if json:
        print(json_text.dumps(asdict(timing)))
    else:
        print_table(timing.table())


@with_groups("dataset", "split", "images", "ground_truth", "limit", "list_file")
def doctor(data: Data) -> None:
    """Say which device would be used, where things are looked for, and what to mend.

    Example: sameval doctor
    """
    from sameval.diagnosis import diagnose

    for topic, finding in diagnose(data).items():
        print(f"{topic + ':':<16}{finding}".replace("\n", "\n" + " " * 16))
