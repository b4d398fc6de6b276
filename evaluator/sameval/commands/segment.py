"""`segment`: the mask of one photo for some clicks or a box."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sameval.core.arguments import checked
from sameval.core.options import Compute, PathName
from sameval.core.pictures import draw_prompts, mask_overlay
from sameval.data.photos import map_note, map_png_bytes, open_image, read_photo
from sameval.methods.prompted.predictor import Predictor
from sameval.work.loading import model_for
from sameval_models.errors import SamevalError
from sameval_models.storage import write_whole


@checked
def segment(
    photo: PathName,
    output: PathName,
    compute: Compute | None = None,
    *,
    points: Sequence[Sequence[float]] = (),
    negatives: Sequence[Sequence[float]] = (),
    box: Sequence[float] | None = None,
) -> tuple[Path, Path]:
    """Write the mask to `output` and an overlay beside it, and return both paths.

    A lone point is ambiguous, so it gets the best of three masks. Any other prompt gets one.
    """
    path = Path(output)
    if path.suffix.lower() != ".png":
        raise SamevalError(f"--output must end in .png, not {path}.")
    paths = path, path.with_stem(f"{path.stem}-overlay")
    for target in filter(Path.exists, paths):
        with open_image(target) as image:
            if map_note(image) is None:
                raise SamevalError(f"--output: {target} exists, and sameval did not write it.")
    pixels = read_photo(Path(photo))
    _check_prompts(pixels, points, negatives, box)

    clicks = [(*point, 1) for point in points] + [(*point, 0) for point in negatives]
    coordinates, labels = [click[:2] for click in clicks], [click[2] for click in clicks]
    predictor = Predictor(model_for(compute or Compute(), cache=True))
    predictor.set_image(pixels)
    is_ambiguous = len(clicks) == 1 and not box
    masks, scores, _ = predictor.predict(
        coordinates or None, labels or None, box, None, is_ambiguous
    )
    mask = masks[scores.argmax()]
    overlay = draw_prompts(mask_overlay(pixels, mask), clicks, [box] if box else [])
    for target, picture in zip(paths, (mask, overlay), strict=True):
        write_whole(target, map_png_bytes(picture, predicted_iou=float(scores.max())))
    return paths


def _check_prompts(
    pixels: np.ndarray,
    points: Sequence[Sequence[float]],
    negatives: Sequence[Sequence[float]],
    box: Sequence[float] | None,
) -> None:
    height, width = pixels.shape[:2]
    if not (points or box):
        raise SamevalError("Give a --point or a --box.")
    if box is not None and not (len(box) == 4 and box[0] <= box[2] and box[1] <= box[3]):
        raise SamevalError("--box must be X0,Y0,X1,Y1, from its top left to its bottom right.")
    corners = [box[:2], box[2:]] if box else []
    for option, given in [("--point", points), ("--negative", negatives), ("--box", corners)]:
        for point in given:
            if not (len(point) == 2 and 0 <= point[0] <= width and 0 <= point[1] <= height):
                text = ",".join(f"{value:g}" for value in point)
                raise SamevalError(
                    f"{option}: {text} is not an X,Y within the {width}x{height} photo."
                )
