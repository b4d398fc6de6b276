"""`report`: one page for a whole study, and its parts as files."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sameval.core.arguments import checked
from sameval.core.batch import Progress, quiet
from sameval.core.options import Data, PathName, each
from sameval.data.lists import matching
from sameval.data.pairs import Pair
from sameval.reporting import charts, naming, panels, statistics
from sameval.reporting.folder import ReportFolder
from sameval.reporting.study import Study
from sameval.reporting.sweeps import Sweep, find_sweeps
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.opening import Scoring, open_run
from sameval.scoring.selections import Selection, choose_selections
from sameval.scoring.tables import comparison_tables
from sameval.store.run import RunFolder
from sameval_models.errors import SamevalError, near_match, refuse
from sameval_models.storage import locked

MAX_NAMED = 24
_MEASURES = ("iou", "mean-f", "weighted-f", "mean-ber")
_THUMBNAIL_PIXELS = 2100 * 128**2
"""Thumbnails shrink so that all of them together stay near this."""


@checked
def report(
    runs: PathName | Iterable[PathName],
    output: PathName,
    data: Data | None = None,
    *,
    select: str | Sequence[str] = (),
    measure: str | Sequence[str] = (),
    protocol: str | None = None,
    images: str | Sequence[str] = (),
    save_masks: bool = False,
    seed: int = 0,
    progress: Progress = quiet,
) -> Path:
    """Write the report on `runs` to the folder `output`, and return its page."""
    scoring, folders = Scoring.of(measure or _MEASURES, protocol), RunFolder.open_all(runs)
    if not folders or seed < 0 or len(each(images)) > MAX_NAMED:
        raise SamevalError(f"Give a RUN, a --seed from 0, and --image at most {MAX_NAMED} times.")
    pairs_of: dict[object, Sequence[Pair]] = {}
    records = [folder.record for folder in folders]
    opened = [
        open_run(folder, data or Data(), _usable(select, folder), scoring, progress, pairs_of)
        for folder in folders
    ]
    evaluations = naming.named(opened, records)
    _check_named(evaluations, each(images))
    sweeps = find_sweeps(evaluations, records)
    folded = {index for sweep in sweeps for index in sweep.folded}
    thumbnails = sum(len(e.pairs) for index, e in enumerate(evaluations) if index not in folded)
    side = min(128, int((_THUMBNAIL_PIXELS / thumbnails) ** 0.5))

    with locked(Path(output), wait=False):
        parts = ReportFolder(Path(output))
        try:
            save, studies = parts.write if save_masks else None, []
            for index, slug in enumerate(naming.slugs(evaluations)):
                evaluation, own_side = evaluations[index], None if index in folded else side
                if index in folded:  # Only its BER is shown.
                    evaluation = replace(evaluation, measures=())
                studies.append(
                    Study.of(evaluation, records[index], slug, seed, own_side, save, progress)
                )
            shown = [study for index, study in enumerate(studies) if index not in folded]
            content = _content(parts, shown, each(images), bool(measure), progress)
            colours = charts.method_colours([*shown, *studies])
            content["sweeps"] = [_sweep(parts, sweep, studies, colours) for sweep in sweeps]
            return parts.finish(content)
        finally:
            parts.record()


def _content(
    parts: ReportFolder,
    studies: list[Study],
    images: list[str],
    with_measures: bool,
    progress: Progress,
) -> dict[str, Any]:
    colours = charts.method_colours(studies)
    segmented = [study for study in studies if study.has_masks]
    clicked = [study for study in studies if "click" in study.result.selections]
    drawings = [charts.mask_counts(segmented), charts.mask_sizes(segmented)] if segmented else []
    targets = {study.about.target for study in studies}
    content: dict[str, Any] = {
        "heading": f"{targets.pop()} detection report".capitalize()
        if len(targets) == 1
        else "Report",
        "summary": parts.table(statistics.summary(studies)),
        "click_tables": [parts.table(statistics.clicks(clicked))] if clicked else [],
        "click_charts": [parts.figure(charts.clicks(clicked, colours))] if clicked else [],
        "results": [
            parts.table(statistics.results_with_intervals(s, with_measures)) for s in studies
        ],
        "compared": [parts.table(t) for t in comparison_tables([s.result for s in studies])],
        "beyond": [
            parts.table(t) for t in [statistics.measures(studies), *statistics.differences(studies)]
        ],
        "charts": [parts.figure(d) for d in [*drawings, charts.error_by_size(studies, colours)]],
        "side_by_side": [
            parts.figure(panels.side_by_side(group, _named(group[0].evaluation, images)))
            for group in statistics.by_image_set(studies)
            if sum(len(study.methods) for study in group) > 1
        ],
        "runs": [],
    }
    for done, study in enumerate(studies):
        progress("Drawing", done, len(studies))
        figures = panels.of_run(study, _named(study.evaluation, images))
        content["runs"].append(
            {
                "study": study,
                "figures": [parts.figure(drawing) for drawing in figures],
                "by_size": parts.table(statistics.by_size(study)),
                "per_image": parts.table(statistics.per_image(study)),
            }
        )
    progress("Drawing", len(studies), len(studies))
    return content


def _sweep(
    parts: ReportFolder, sweep: Sweep, studies: list[Study], colours: charts.Colours
) -> tuple[Any, Any, Any]:
    about = [studies[index] for index in sweep.members], sweep.settings, studies[sweep.central]
    return (
        parts.table(statistics.sweep(*about)),
        parts.figure(charts.sweep(*about, colours)),
        parts.table(statistics.sweep_differences(*about)),
    )


def _usable(select: str | Sequence[str], run: RunFolder) -> list[Selection]:
    """Those of `select` that the run has results for. With none, it shows its own."""
    asked = choose_selections(select) if select else []
    return [s for s in asked if s.needs is None or s.needs in run.record.stores]


def _named(evaluation: Evaluation, images: list[str]) -> list[Pair]:
    pairs = {pair.photo.name: pair for pair in evaluation.pairs}
    find = matching(pairs)
    return [pairs[name] for image in images for name in find(image)]


def _check_named(evaluations: Sequence[Evaluation], images: list[str]) -> None:
    names = {pair.photo.name for evaluation in evaluations for pair in evaluation.pairs}
    find = matching(names)
    unknown = [f"{image}.{near_match(image, names)}" for image in images if not find(image)]
    refuse(unknown, "--image names what is in none of the runs")
