"""`detect`: a fitted head's masks for unlabelled photos."""

from pathlib import Path

from sameval.core.arguments import checked
from sameval.core.batch import Progress, quiet
from sameval.core.options import Compute, PathName
from sameval.core.pictures import mask_overlay
from sameval.core.prediction import Prediction
from sameval.data.pairs import Photo
from sameval.data.photos import map_png_bytes, png_bytes, read_photo
from sameval.methods.head.detector import Head
from sameval.store.outputs import OutputForm
from sameval.work.filling import fill_output
from sameval_models.storage import write_whole


@checked
def detect(
    input: PathName,
    output: PathName,
    head: PathName,
    compute: Compute | None = None,
    *,
    soft: bool = False,
    progress: Progress = quiet,
) -> None:
    """Write `masks/NAME.png` and `overlays/NAME.png` for each photo. `soft` masks are grey maps."""
    detector = Head.open(Path(head))
    seen = set(detector.origin.image_sha256s)

    def save(photo: Photo, found: Prediction, targets: list[Path]) -> None:
        assert found.soft is not None
        mask = found.masks[0].to_pixels()
        note = {"head": detector.path.name, "fitted_on_this_photo": photo.sha256 in seen}
        write_whole(targets[0], map_png_bytes(found.soft if soft else mask, **note))
        write_whole(targets[1], png_bytes(mask_overlay(read_photo(photo.path), mask)))

    form = OutputForm("detected", ["masks/{}.png", "overlays/{}.png"], save)
    folders, more = (Path(input), Path(output)), {"soft": bool(soft)}
    fill_output(*folders, form, compute or Compute(), lambda _: detector, detector, more, progress)
