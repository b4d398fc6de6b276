"""`generate`: all of SAM's masks for unlabelled photos."""

from pathlib import Path

from sameval.core.arguments import checked
from sameval.core.batch import Progress, quiet
from sameval.core.options import Compute, PathName
from sameval.core.prediction import Prediction
from sameval.core.settings import Settings
from sameval.data.pairs import Photo
from sameval.methods.automatic.generator import Automatic
from sameval.store import amg
from sameval.store.outputs import OutputForm
from sameval.work.filling import fill_output
from sameval_models.families import Family
from sameval_models.storage import write_json


@checked
def generate(
    input: PathName,
    output: PathName,
    compute: Compute | None = None,
    settings: Settings | None = None,
    *,
    convert_to_rle: bool = False,
    uncompressed_rle: bool = False,
    progress: Progress = quiet,
) -> None:
    """Write the masks of a photo, or a folder of them, as Meta's `amg.py` does."""

    def save_rles(photo: Photo, found: Prediction, targets: list[Path]) -> None:
        write_json(targets[0], found.records(uncompressed_rle))

    def save_pngs(photo: Photo, found: Prediction, targets: list[Path]) -> None:
        amg.write_pngs(targets[0], found)

    def method(family: Family) -> Automatic:
        return Automatic((settings or Settings()).for_family(family))

    if uncompressed_rle:
        form = OutputForm("uncompressed_rle", ["{}.json"], save_rles)
    elif convert_to_rle:
        form = OutputForm("coco_rle", ["{}.json"], save_rles, same_in_format_1=True)
    else:
        form = OutputForm("binary_mask", ["{}"], save_pngs, same_in_format_1=True)
    fill_output(Path(input), Path(output), form, compute or Compute(), method, None, {}, progress)
