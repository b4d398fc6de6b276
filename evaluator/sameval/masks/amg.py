"""The two layouts that Meta's `amg.py` writes: a JSON of RLEs, or PNGs with `metadata.csv`."""

import csv
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sameval.data.photos import open_image, png_bytes
from sameval.masks.mask import Mask
from sameval.masks.rle import Rle, Size
from sameval_models.errors import SamevalError
from sameval_models.storage import partial, read_json, write_json

METADATA = "metadata.csv"
_COLUMNS = [
    *("id", "area", "bbox_x0", "bbox_y0", "bbox_w", "bbox_h", "point_input_x", "point_input_y"),
    *("predicted_iou", "stability_score", "crop_box_x0", "crop_box_y0", "crop_box_w", "crop_box_h"),
]


def records(masks: Sequence[Mask]) -> list[dict[str, Any]]:
    return [mask.to_dict("coco_rle") for mask in masks]


def write_rles(path: Path, masks: Sequence[Mask]) -> None:
    write_json(path, records(masks))


def write_pngs(folder: Path, masks: Sequence[Mask]) -> None:
    """Fill a hidden folder, then give it its name."""
    unfinished = partial(folder)
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir()
    rows: list[list[Any]] = [_COLUMNS]
    for index, (mask, record) in enumerate(zip(masks, records(masks), strict=True)):
        (unfinished / f"{index}.png").write_bytes(png_bytes(mask.pixels()))
        scores = [mask.predicted_iou, mask.stability_score]
        rows.append([index, mask.area, *record["bbox"], *mask.point, *scores, *record["crop_box"]])
    (unfinished / METADATA).write_text("\n".join(",".join(map(str, row)) for row in rows))
    if folder.exists():
        shutil.rmtree(folder)
    unfinished.rename(folder)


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
    mend = "Generate that image's masks again."
    if path.is_file():
        content = read_json(path, mend)
        content = content.get("masks") if isinstance(content, dict) else content
        return parse_records(content, size, path, mend)
    try:
        with (path / METADATA).open(encoding="utf-8-sig", newline="") as file:
            numbers = [int(row["id"]) for row in csv.DictReader(file)]
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise SamevalError(f"{path / METADATA} is missing or damaged ({error}). {mend}") from error
    if (path / f"{len(numbers)}.png").exists() and len(numbers) not in numbers:
        raise SamevalError(f"{path / METADATA} lists fewer masks than there are. {mend}")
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
