"""`generate` and `detect`: a folder of results for unlabelled photos, which can be resumed."""

import os
from collections.abc import Callable
from pathlib import Path

from sameval.batch import Progress, log, quiet
from sameval.data.folders import photos_at
from sameval.data.pairs import Photo, check_photos
from sameval.data.photos import png_bytes, read_photo
from sameval.head.detector import Head
from sameval.masks import amg
from sameval.options import Compute, PathName
from sameval.pictures import shadow_overlay
from sameval.runs.identity import Identity, check_same
from sameval.settings import Settings
from sameval.work.job import Found, Job
from sameval.work.pools import open_pool, spread
from sameval_models.errors import refuse
from sameval_models.storage import check_format, digest, locked, read_json, write_json, write_whole

STATE = ".sameval"
FORMAT_VERSION = 1


def generate(
    input: PathName,
    output: PathName,
    compute: Compute | None = None,
    settings: Settings | None = None,
    *,
    convert_to_rle: bool = False,
    progress: Progress = quiet,
) -> None:
    """Write the masks of a photo, or a folder of them, as Meta's `amg.py` does."""
    suffix, write = (".json", amg.write_rles) if convert_to_rle else ("", amg.write_pngs)

    def save(photo: Photo, found: Found, targets: list[Path]) -> None:
        write(targets[0], found.masks)

    folder = _Folder(Path(output), [f"{{}}{suffix}"], save)
    folder.fill(Path(input), compute or Compute(), settings or Settings(), None, progress)


def detect(
    input: PathName,
    output: PathName,
    head: PathName,
    compute: Compute | None = None,
    *,
    progress: Progress = quiet,
) -> None:
    """Write `masks/NAME.png` and `overlays/NAME.png` for each photo, from a fitted head."""

    def save(photo: Photo, found: Found, targets: list[Path]) -> None:
        assert found.shadow is not None
        shadow = found.shadow.to_pixels()
        write_whole(targets[0], png_bytes(shadow))
        write_whole(targets[1], png_bytes(shadow_overlay(read_photo(photo.path), shadow)))

    folder = _Folder(Path(output), ["masks/{}.png", "overlays/{}.png"], save)
    folder.fill(Path(input), compute or Compute(), None, Head.open(Path(head)), progress)


class _Folder:
    """Results under names that others fix, so what is known of them is kept in `.sameval/`.

    A photo's marker there is empty while its results are written, and then holds its hash.
    A result with no marker is someone else's file, and is never replaced.
    """

    def __init__(
        self, path: Path, patterns: list[str], save: Callable[[Photo, Found, list[Path]], None]
    ) -> None:
        self.path, self.patterns, self.save = path, patterns, save

    def fill(
        self,
        input: Path,
        compute: Compute,
        settings: Settings | None,
        head: Head | None,
        progress: Progress,
    ) -> None:
        photos = check_photos(photos_at(input), progress)
        with open_pool(compute) as pool, locked(self.path / STATE, wait=False):
            foreign = [
                str(target)
                for photo in photos
                for target in self._targets(photo)
                if target.exists() and not self._marker(photo).exists()
            ]
            refuse(foreign, "--output holds these already, and sameval did not write them")
            job = Job.of(compute, settings, head)
            self._claim(job.identity())
            todo = [photo for photo in photos if not self._is_done(photo)]
            for photo, found in spread(pool, job, todo, "Segmenting", progress):
                write_whole(self._marker(photo), b"")
                self.save(photo, found, self._targets(photo))
                write_whole(self._marker(photo), photo.sha256.encode())
        log.info("%s: %d done now, %d before", self.path, len(todo), len(photos) - len(todo))

    def _claim(self, identity: Identity) -> None:
        path, mend = self.path / STATE / "output.json", "Choose another --output."
        if path.exists():
            content = read_json(path, mend)
            check_format(content, FORMAT_VERSION, path, mend)
            check_same(content.get("identity", {}), identity, self.path)
        write_json(path, {"format_version": FORMAT_VERSION, "identity": identity})

    def _targets(self, photo: Photo) -> list[Path]:
        return [self.path / pattern.format(photo.name) for pattern in self.patterns]

    def _marker(self, photo: Photo) -> Path:
        return self.path / STATE / "done" / digest(os.fsencode(self.patterns[0].format(photo.name)))

    def _is_done(self, photo: Photo) -> bool:
        marker = self._marker(photo)
        whole = all(path.exists() for path in [marker, *self._targets(photo)])
        return whole and marker.read_bytes() == photo.sha256.encode()
