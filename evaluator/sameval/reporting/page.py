"""`report`: one page that needs nothing beside it, and its parts as files."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from sameval.batch import Progress, quiet
from sameval.data.lists import matching
from sameval.data.pairs import Pair
from sameval.machine import versions
from sameval.options import Data, PathName, each
from sameval.reporting import figures, statistics
from sameval.reporting.formats import FORMATS, latex_document
from sameval.reporting.study import Study, data_url
from sameval.runs.folder import RunFolder
from sameval.runs.rescore import open_run
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.selections import choose_selections
from sameval.tables import Table, cell_text, comparison_tables
from sameval_models.errors import SamevalError, refuse
from sameval_models.storage import locked, write_whole

_MARKER = ".sameval-report"
"""Lists the parts that the last report wrote, so that the next can clear them away."""
_THUMBNAIL_PIXELS = 2100 * 128**2
"""Thumbnails shrink so that all of them together stay near this."""
MAX_NAMED = 24


def report(
    runs: PathName | Iterable[PathName],
    output: PathName,
    data: Data | None = None,
    *,
    select: str | Sequence[str] = (),
    images: str | Sequence[str] = (),
    save_masks: bool = False,
    seed: int = 0,
    progress: Progress = quiet,
) -> Path:
    """Write the report on `runs` to the folder `output`, and return its page."""
    folder, folders = Path(output), RunFolder.open_all(runs)
    if not folders or seed < 0 or len(each(images)) > MAX_NAMED:
        raise SamevalError(f"Give a RUN, a --seed from 0, and --image at most {MAX_NAMED} times.")
    evaluations = [
        open_run(run, data or Data(), _usable(select, run), False, progress) for run in folders
    ]
    named = _named_pairs(evaluations, each(images))
    side = min(128, int((_THUMBNAIL_PIXELS / sum(len(e.pairs) for e in evaluations)) ** 0.5))

    with locked(folder, wait=False):
        parts = _Parts(folder)
        masks_to = folder / "masks" if save_masks else None
        studies = [
            Study.of(evaluation, name, slug, seed, side, masks_to, progress)
            for evaluation, (name, slug) in zip(evaluations, _names(evaluations), strict=True)
        ]
        segmented = [study for study in studies if study.has_masks]
        charts = (
            [figures.mask_counts(segmented), figures.mask_sizes(segmented)] if segmented else []
        )
        compared = comparison_tables([s.result for s in studies], [s.name for s in studies])
        beyond = [statistics.measures(studies), *statistics.differences(studies)]
        content = {
            "results": [parts.table(statistics.results_with_intervals(s)) for s in studies],
            "compared": [parts.table(table) for table in compared],
            "beyond": [parts.table(table) for table in beyond],
            "charts": [parts.figure(chart) for chart in [*charts, figures.error_by_size(studies)]],
            "runs": [
                {
                    "study": study,
                    "record": run.record,
                    "figures": [parts.figure(drawing) for drawing in figures.of_run(study, pairs)],
                    "by_size": parts.table(statistics.by_size(study)),
                    "per_image": parts.table(statistics.per_image(study)),
                }
                for study, run, pairs in zip(studies, folders, named, strict=True)
            ],
        }
        return parts.finish(content)


def _usable(select: str | Sequence[str], run: RunFolder) -> list[str]:
    """Those of `select` that the run has results for. With none, it shows its own."""
    kinds = {None, *(made.needs for made in choose_selections(run.record.selections))}
    return [s.label for s in choose_selections(select) if select and s.needs in kinds]


def _names(evaluations: Sequence[Evaluation]) -> list[tuple[str, str]]:
    """For each run a name that is unique on its dataset, and a unique stem for its files."""
    names: Counter[tuple[str, str]] = Counter()
    slugs: Counter[str] = Counter()
    found = []
    for evaluation in evaluations:
        key = evaluation.dataset.name, evaluation.name
        slug = re.sub(r"[^a-z0-9]+", "-", "-".join(key).lower())[:60].strip("-")
        names[key] += 1
        slugs[slug] += 1
        name = evaluation.name + f" ({names[key]})" * (names[key] > 1)
        found.append((name, slug + f"--{slugs[slug]}" * (slugs[slug] > 1)))
    return found


def _named_pairs(evaluations: Sequence[Evaluation], images: list[str]) -> list[list[Pair]]:
    chosen, unknown = [], set(images)
    for evaluation in evaluations:
        pairs = {pair.photo.name: pair for pair in evaluation.pairs}
        find = matching(pairs)
        chosen.append([pairs[name] for image in images for name in find(image)])
        unknown -= {image for image in images if find(image)}
    refuse(sorted(unknown), "--image names what is in none of the runs")
    return chosen


class _Parts:
    """Writes each table and figure as files, and returns what the page shows of it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._marker = folder, folder / _MARKER
        if not self._marker.exists() and any(not p.name.startswith(".") for p in folder.iterdir()):
            raise SamevalError(f"--output: {folder} holds other files. Choose an empty folder.")
        self._marker.touch()
        self._tables: list[Table] = []
        self._written: list[str] = []

    def _write(self, name: str, content: str | bytes) -> None:
        data = content.encode(errors="replace") if isinstance(content, str) else content
        write_whole(self._folder / name, data)
        self._written.append(name)

    def table(self, table: Table) -> Table:
        self._tables.append(table)
        for suffix, write in FORMATS.items():
            self._write(f"tables/{table.name}.{suffix}", write(table))
        return table.lettered()

    def figure(self, drawing: figures.Drawing) -> dict[str, Any]:
        png = figures.render(drawing.figure, "png")
        self._write(f"figures/{drawing.name}.png", png)
        self._write(f"figures/{drawing.name}.pdf", figures.render(drawing.figure, "pdf"))
        image = Image.open(io.BytesIO(png))
        width = round(100 * drawing.figure.get_figwidth())
        return {"caption": drawing.caption, "url": data_url(image, 85), "width": width}

    def finish(self, content: dict[str, Any]) -> Path:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["text"] = cell_text
        page = templates.get_template("page.html").render(content, version=versions()["sameval"])
        self._write("tables/all.tex", latex_document(self._tables))
        self._write("index.html", page)
        stale = set(self._marker.read_text().splitlines()) - set(self._written)
        for path in self._folder.glob("*/*"):
            if path.relative_to(self._folder).as_posix() in stale:
                path.unlink()
        write_whole(self._marker, "\n".join(self._written).encode())
        return self._folder / "index.html"
