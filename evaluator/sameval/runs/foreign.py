"""Results that other programs wrote: the masks of `amg.py`, or a detector's maps."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from sameval.batch import Progress, for_each
from sameval.data.folders import Index, subfolders
from sameval.data.maps import MapFile, inspect_map, settle
from sameval.data.pairs import Photo
from sameval.masks import amg
from sameval.masks.rle import Rle
from sameval.scoring.protocols import PREDICTED_ABOVE
from sameval.scoring.scene import Source
from sameval_models.errors import SamevalError


def amg_masks(folder: Path, photos: Sequence[Photo]) -> Source:
    find = _finder(folder, photos, _index_masks, "masks")
    return lambda photo: amg.read_masks(find(photo), photo.size)


def predictions(folder: Path, photos: Sequence[Photo], progress: Progress) -> Source:
    find = _finder(folder, photos, Index.of_images, "prediction")

    def inspect(photo: Photo) -> MapFile:
        return inspect_map(find(photo), photo.size, photo.orientation, is_truth=False)

    maps = settle(list(for_each(inspect, photos, "Checking predictions", progress)), is_truth=False)
    by_name = {photo.name: file for photo, file in zip(photos, maps, strict=True)}
    return lambda photo: [Rle.from_pixels(by_name[photo.name].read() > PREDICTED_ABOVE)]


def _finder(
    folder: Path, photos: Sequence[Photo], index: Callable[[Path], Index], what: str
) -> Callable[[Photo], Path]:
    """Look in a subfolder for each subset (`ADE`, `shadow_ADE`), or else in `folder` itself."""
    if not folder.is_dir():
        raise SamevalError(f"{folder} is not a folder.")
    below = {path.name.rpartition("_")[2]: path for path in subfolders(folder)}
    homes = {photo.subset: below.get(photo.subset or "/", folder) for photo in photos}
    indexes = {home: index(home) for home in set(homes.values())}
    claims = Counter((homes[photo.subset], photo.stem) for photo in photos)

    def find(photo: Photo) -> Path:
        if claims[homes[photo.subset], photo.stem] > 1:
            raise SamevalError(
                f"{photo.stem} is in several subsets: give each its own subfolder of {folder}."
            )
        return indexes[homes[photo.subset]].find(photo.stem, what)

    return find


def _index_masks(folder: Path) -> Index:
    files = [path for path in folder.iterdir() if path.suffix.lower() == ".json"]
    files = [path for path in files if not path.name.startswith("._") and path.is_file()]
    below = subfolders(folder)
    if not files and len(below) == 1 and not (below[0] / amg.METADATA).exists():
        return _index_masks(below[0])
    return Index(folder, [*((p.stem, p) for p in files), *((p.name, p) for p in below)])
