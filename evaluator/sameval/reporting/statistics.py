"""The report's tables that go beyond the paper."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sameval.reporting.study import Study
from sameval.scoring.literature import ORACLE
from sameval.scoring.measures import RESAMPLES, interval, overlap_measures
from sameval.scoring.protocols import STANDARD
from sameval.tables import ERRORS, Cell, Line, Table, results_table

SIZE_EDGES = [0, 5, 10, 20, 40, 100]
"""Bins of shadow size, in percent of the image."""
SIZE_LABELS = [f"{low} to {high}%" for low, high in itertools.pairwise(SIZE_EDGES)]
_BOUNDS = ["95% low", "95% high"]


def _method(seed: int) -> str:
    return f"Intervals are percentiles of {RESAMPLES:,} resamples of the images, with seed {seed}."


def results_with_intervals(study: Study) -> Table:
    table, evaluation = results_table(study.result), study.evaluation
    protocols = {protocol.name: i for i, protocol in enumerate(evaluation.protocols)}
    selections = [selection.name for selection in evaluation.selections]
    resampled = {s: study.resampled(s) for s in {row.subset for row in study.result.rows}}
    place, lines = table.columns.index("BER") + 1, []
    for row, line in zip(study.result.rows, table.lines, strict=True):
        index = protocols[row.protocol]
        counts = resampled[row.subset][:, index, selections.index(row.selection)]
        bounds = interval(evaluation.protocols[index].errors(counts)[:, 0])
        lines.append(replace(line, cells=[*line.cells[:place], *bounds, *line.cells[place:]]))
    return Table(
        f"results-{study.slug}",
        f"{study.title}, {study.result.extent}",
        [*table.columns[:place], *_BOUNDS, *table.columns[place:]],
        lines,
        [*table.remarks, _method(study.seed)],
    )


def measures(studies: Sequence[Study]) -> Table:
    lines = []
    for study in studies:
        ious, fs = overlap_measures(study.counts)
        weighted = np.array([image.weighted_f for image in study.images])
        for index, selection in enumerate(study.evaluation.selections):
            bers = study.bers[~np.isnan(study.bers[:, index]), index]
            means = [float(values[:, index].mean()) for values in (ious, fs, weighted)]
            cells: list[Cell] = [study.title, selection.label, len(study.images), *means]
            lines.append(
                Line([*cells, bers.mean() if len(bers) else None], [ORACLE] * selection.oracle)
            )
    names = ["IoU", "F-measure", "Weighted F"]
    remark = (
        "Under the standard protocol. An image without shadow scores 0 in the first three, "
        "and is left out of the mean BER."
    )
    columns = ["Run", "Selection", "Images", *names, "Mean BER"]
    return Table("measures", "Means over images", columns, lines, [remark], dict.fromkeys(names, 3))


def differences(studies: Sequence[Study]) -> list[Table]:
    """For each two runs on the same photos and ground truth, like selections against each other.

    Runs with no selection in common are compared in all of them.
    """
    lines = []
    for a, b in itertools.combinations(studies, 2):
        if _images(a) == _images(b):
            first, second = (STANDARD.errors(s.resampled()[:, 0])[..., 0] for s in (a, b))
            totals = [STANDARD.errors(s.counts.sum(axis=0))[:, 0] for s in (a, b)]
            selections = [enumerate(s.evaluation.selections) for s in (a, b)]
            pairs = list(itertools.product(*selections))
            for (i, one), (j, other) in [p for p in pairs if p[0][1] is p[1][1]] or pairs:
                names = [f"{a.name}, {one.label}", f"{b.name}, {other.label}"]
                figures = [totals[0][i] - totals[1][j], *interval(first[:, i] - second[:, j])]
                cells = [a.evaluation.dataset.title, *names, *figures]
                lines.append(Line(cells, [ORACLE] * (one.oracle or other.oracle)))
    columns = ["Dataset", "A", "B", "A minus B", *_BOUNDS]
    remark = f"{_method(studies[0].seed)} Both runs are scored on the same resamples."
    title = "Paired differences in standard BER"
    return [Table("differences", title, columns, lines, [remark])] if lines else []


def _images(study: Study) -> list[tuple[str, float]]:
    hashes = [pair.photo.sha256 for pair in study.evaluation.pairs]
    return list(zip(hashes, study.shadow_percent.tolist(), strict=True))


def errors_by_size(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """The images in each bin of shadow size, and their pooled errors as [bins, selections, 3]."""
    bins = np.digitize(study.shadow_percent, SIZE_EDGES[1:-1])
    members = bins == np.arange(len(SIZE_LABELS))[:, None]
    return members.sum(axis=1), STANDARD.errors(np.tensordot(members, study.counts, 1))


def by_size(study: Study) -> Table:
    lines = [
        Line([label, int(images), selection.label, *errors], [ORACLE] * selection.oracle)
        for label, images, by_selection in zip(SIZE_LABELS, *errors_by_size(study), strict=True)
        for selection, errors in zip(study.evaluation.selections, by_selection, strict=True)
        if images
    ]
    title = f"{study.title}, errors by shadow size (standard protocol)"
    return Table(f"by-size-{study.slug}", title, ["Shadow", "Images", "Selection", *ERRORS], lines)


def per_image(study: Study) -> Table:
    selections = study.evaluation.selections
    lines = [
        Line([name, percent, *[len(seen.mask_shares)] * study.has_masks, *bers])
        for name, percent, seen, bers in zip(
            study.result.image_names, study.shadow_percent, study.images, study.bers, strict=True
        )
    ]
    columns = ["Image", "Shadow, %", *["Masks"] * study.has_masks]
    columns += [f"BER, {s.label}{' (oracle)' * s.oracle}" for s in selections]
    return Table(f"per-image-{study.slug}", f"{study.title}, each image", columns, lines)
