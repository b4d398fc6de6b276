"""The two layouts that Meta's `amg.py` writes: a JSON of RLEs, or PNGs with `metadata.csv`."""

import csv
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from sameval.core.geometry import Size
from sameval.core.prediction import Prediction
from sameval.core.rle import Rle
from sameval.data.photos import open_image, png_bytes
from sameval_models.errors import SamevalError, refuse
from sameval_models.storage import read_json, write_whole

METADATA = "metadata.csv"
_MEND = "Generate that image's masks again."
_COLUMNS = [
    *("id", "area", "bbox_x0", "bbox_y0", "bbox_w", "bbox_h", "point_input_x", "point_input_y"),
    *("predicted_iou", "stability_score", "crop_box_x0", "crop_box_y0", "crop_box_w", "crop_box_h"),
]


def write_pngs(folder: Path, prediction: Prediction) -> None:
    """Replace the masks in `folder`, and nothing else. The metadata goes first and comes last."""
    old = png_files(folder)
    paths = [folder / f"{index}.png" for index in range(len(prediction.masks))]
    taken = [str(path) for path in paths[len(old) :] if path.exists()]
    refuse(taken, "--output holds these already, and sameval did not write them")
    for path in [*reversed(old), folder / METADATA]:
        path.unlink(missing_ok=True)
    rows: list[list[Any]] = [_COLUMNS]
    for index, (mask, facts) in enumerate(zip(prediction.masks, prediction.facts, strict=True)):
        write_whole(paths[index], png_bytes(mask.to_pixels()))
        point, scores = facts["point_coords"][0], [facts["predicted_iou"], facts["stability_score"]]
        rows.append([index, mask.area, *facts["bbox"], *point, *scores, *facts["crop_box"]])
    write_whole(folder / METADATA, "\n".join(",".join(map(str, row)) for row in rows).encode())


def png_files(folder: Path) -> list[Path]:
    """The masks that `write_pngs` wrote, whether or not it finished."""
    try:
        return [folder / f"{number}.png" for number in listed_numbers(folder)]
    except SamevalError:
        numbered = (folder / f"{number}.png" for number in itertools.count())
        return list(itertools.takewhile(Path.exists, numbered))


def listed_numbers(folder: Path) -> list[int]:
    try:
        with (folder / METADATA).open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file)
            if "id" not in (rows.fieldnames or []):
                raise ValueError("it has no column of ids")
            return [int(row["id"]) for row in rows]
    except (OSError, ValueError, TypeError, csv.Error) as error:
        raise SamevalError(
            f"{folder / METADATA} is missing or damaged ({error}). {_MEND}"
        ) from error


def parse_records(content: Any, size: Size, path: Path, mend: str) -> list[Rle]:
    """The masks in a list of Meta's records, checked against their photo's size."""
    try:
        if not isinstance(content, list) or not all(isinstance(r, dict) for r in content):
            raise ValueError("it is not a list of masks")
        masks = Rle.from_coco([record.get("segmentation") for record in content])
        if any(r.get("area", m.area) != m.area for r, m in zip(content, masks, strict=True)):
            raise ValueError("a mask does not have its recorded area")
    except ValueError as error:
        raise SamevalError(f"{path} is damaged: {error}. {mend}") from error
    for mask in masks:
        _check_size(mask.size, size, path)
    return masks


def read_masks(path: Path, size: Size) -> list[Rle]:
    """One image's masks in either layout, in their order."""
    if path.is_file():
        content = read_json(path, _MEND)
        content = content.get("masks") if isinstance(content, dict) else content
        return parse_records(content, size, path, _MEND)
    numbers = listed_numbers(path)
    if (path / f"{len(numbers)}.png").exists() and len(numbers) not in numbers:
        raise SamevalError(f"{path / METADATA} lists fewer masks than there are. {_MEND}")
    return [_read_png(path / f"{number}.png", size) for number in numbers]


def _read_png(path: Path, size: Size) -> Rle:
    with open_image(path) as image:
        _check_size((image.height, image.width), size, path)
        return Rle.from_pixels(np.asarray(image.convert("L")) > 0)


def _check_size(found: Size, size: Size, path: Path) -> None:
    if found != size:
        raise SamevalError(
            f"{path} is {found[1]}x{found[0]}, but its photo is {size[1]}x{size[0]}."
        )
