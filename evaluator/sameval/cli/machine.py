"""The options of the commands about this machine: export, models, bench and doctor."""

import json as json_text
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameval
from sameval.cli.app import ONE_PROCESS, Json, with_groups
from sameval.core.options import Compute, Data
from sameval.core.settings import Settings


def export(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="One that `sameval models` lists.")
    ] = None,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Your own weights: safetensors, or what torch.save wrote."),
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write, in place of the cache.")
    ] = None,
    precision: Annotated[
        str, Option(metavar="NAME", help="int8 adds that. Every export has fp32 and fp16.")
    ] = "fp32",
) -> None:
    """Download a model and write it as ONNX graphs.

    Example: sameval export vit_b --output sam-vit_b
    """
    from sameval.cli.terminal import print_path, progress

    with progress():
        exported = sameval.export(model, checkpoint=checkpoint, output=output, precision=precision)
    print_path(exported.folder)


def models() -> None:
    """List the models that exist, and those that are exported.

    Example: sameval models
    """
    from sameval.cli.terminal import print_table
    from sameval.commands.models import models_table

    print_table(models_table())


@with_groups(*ONE_PROCESS, "dataset_name")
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


@with_groups(*ONE_PROCESS, *(field.name for field in fields(Data) if field.name != "root"))
def doctor(
    data: Data,
    compute: Compute,
    verify: Annotated[
        bool, Option("--verify", help="Check the GPU against the CPU again, with --model.")
    ] = False,
) -> None:
    """Say which device would be used, where things are looked for, and what to mend.

    Example: sameval doctor --verify --model vit_b
    """
    from sameval.cli.terminal import print_findings, progress
    from sameval.commands import doctor

    print_findings(doctor.diagnose(data))
    if verify:
        with progress():
            findings = doctor.verify(compute)
        print_findings(findings)
