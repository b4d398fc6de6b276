"""Drawing with matplotlib: the paper's five figures, and error by shadow size."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from sameval.data.pairs import Pair
from sameval.pictures import OUTCOMES, error_overlay, fitted, masks_overlay
from sameval.reporting.statistics import SIZE_LABELS, errors_by_size
from sameval.reporting.study import Study
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.protocols import STANDARD, Counts
from sameval.scoring.scene import Scene
from sameval.tables import cell_text

_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#555555"]
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # SBU has a file called $_35.
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
_PANEL_PIXELS, _PANEL_INCHES = 480, 2.0


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure


@rc_context(_STYLE)
def render(figure: Figure, kind: str) -> bytes:
    """The figure as `png` or `pdf`."""
    encoded = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        undated = {"CreationDate": None} if kind == "pdf" else None
        figure.savefig(encoded, format=kind, dpi=170, metadata=undated)
    return encoded.getvalue()


def _short(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(cell_text(text), width, max_lines=2, placeholder="..."))


def _charts(studies: Sequence[Study]) -> tuple[Figure, list[Axes]]:
    columns = min(len(studies), 2)
    rows = math.ceil(len(studies) / columns)
    figure = Figure((4.6 * columns, 2.7 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(studies))]
    for chart, study in zip(axes, studies, strict=True):
        chart.set_title(_short(study.title, 60))
    return figure, axes


@rc_context(_STYLE)
def mask_counts(studies: Sequence[Study]) -> Drawing:
    figure, axes = _charts(studies)
    for chart, study in zip(axes, studies, strict=True):
        counts = [len(image.mask_shares) for image in study.images]
        step = max(1, math.ceil(max(counts) / 25))
        chart.hist(counts, range(0, max(counts) + step + 1, step), color=_COLOURS[0], rwidth=0.9)
        chart.set(xlabel="Masks in an image", ylabel="Images")
        chart.yaxis.set_major_locator(MaxNLocator(integer=True))
    return Drawing("figure-1-mask-counts", "Figure 1. How many masks SAM finds.", figure)


@rc_context(_STYLE)
def mask_sizes(studies: Sequence[Study]) -> Drawing:
    figure, axes = _charts(studies)
    for chart, study in zip(axes, studies, strict=True):
        shares = 100 * np.concatenate([image.mask_shares for image in study.images])
        counts, edges = np.histogram(shares, np.arange(0, 101, 10))
        bars = chart.bar(edges[:-1] + 5, 100 * counts / max(len(shares), 1), 9, color=_COLOURS[0])
        chart.bar_label(bars, fmt="%.1f", fontsize=7)
        chart.set(
            xlabel="Share of the image that a mask covers, %", ylabel="Masks, %", xticks=edges
        )
    return Drawing("figure-2-mask-sizes", "Figure 2. How large SAM's masks are.", figure)


@rc_context(_STYLE)
def error_by_size(studies: Sequence[Study]) -> Drawing:
    figure, axes = _charts(studies)
    for chart, study in zip(axes, studies, strict=True):
        (images, errors), selections = errors_by_size(study), study.evaluation.selections
        width, places = 0.8 / len(selections), np.arange(len(images))
        for index, selection in enumerate(selections):
            label = selection.label + " (oracle)" * selection.oracle
            heights = np.nan_to_num(errors[:, index, 0])
            chart.bar(
                places + (index + 0.5) * width - 0.4,
                heights,
                width,
                label=label,
                color=_COLOURS[index],
            )
        chart.set_xticks(
            places, [f"{s}\nn = {n}" for s, n in zip(SIZE_LABELS, images, strict=True)]
        )
        chart.set(xlabel="Share of the image in shadow", ylabel="Standard BER")
        chart.margins(y=0.35)
        chart.legend(ncols=3, loc="upper center", fontsize=7)
    return Drawing("error-by-size", "Error by the size of the shadow.", figure)


Panels = list[tuple[str, np.ndarray]]


def _grid(rows: Sequence[Panels], inches: float, legend: bool) -> Figure:
    """Pictures under their titles, each row as high as its pictures need."""
    aspects = [max(picture.shape[0] / picture.shape[1] for _, picture in row) for row in rows]
    heights = [inches * min(aspect, 1.3) for aspect in aspects]
    title, gap, foot = 0.42, 0.08, 0.35 if legend else 0.08
    width = len(rows[0]) * (inches + gap) + gap
    height = top = sum(heights) + title * len(rows) + foot
    figure = Figure((width, height))
    for row, tall in zip(rows, heights, strict=True):
        top -= title + tall
        for column, (text, picture) in enumerate(row):
            left = gap + column * (inches + gap)
            panel = figure.add_axes((left / width, top / height, inches / width, tall / height))
            panel.imshow(picture, interpolation="antialiased")
            panel.set_title(text, fontsize=8, pad=3)
            panel.set_axis_off()
    if legend:
        keys = [Patch(color=np.divide(c, 255).tolist(), label=name) for name, c in OUTCOMES.items()]
        figure.legend(handles=keys, loc="lower center", ncols=len(keys))
    return figure


@rc_context(_STYLE)
def cases(evaluation: Evaluation, labelled: Sequence[tuple[str, Pair]]) -> Figure:
    """A row for each pair: image, ground truth, all masks, and each selection's errors."""

    def panels(scene: Scene) -> Panels:
        photo, truth = fitted(scene.photo(), _PANEL_PIXELS), scene.truth(STANDARD.count_above)
        shadow = fitted(truth.to_pixels(), _PANEL_PIXELS)
        row = [("", photo), ("Ground truth", np.dstack([shadow * np.uint8(255)] * 3))]
        if "masks" in evaluation.sources:
            masks = scene.found("masks")
            row.append((f"All {len(masks)} masks", masks_overlay(photo, masks)))
        for selection, mask in zip(evaluation.selections, evaluation.choose(scene), strict=True):
            ber = cell_text(STANDARD.errors(Counts.of(mask, truth))[0], 1)
            picture = error_overlay(photo, fitted(mask.to_pixels(), _PANEL_PIXELS), shadow)
            row.append((f"{selection.label}{' (oracle)' * selection.oracle}: BER {ber}", picture))
        return row

    rows = list(evaluation.visit(panels, "Drawing", pairs=[pair for _, pair in labelled]))
    for row, (label, pair) in zip(rows, labelled, strict=True):
        row[0] = _short(label + pair.photo.name, 28), row[0][1]
    return _grid(rows, _PANEL_INCHES, legend=True)


@rc_context(_STYLE)
def all_masks(evaluation: Evaluation, pairs: Sequence[Pair]) -> Figure:
    def panel(scene: Scene) -> tuple[str, np.ndarray]:
        masks = scene.found("masks")
        title = _short(f"{len(masks)} masks: {scene.pair.photo.name}", 45)
        return title, masks_overlay(fitted(scene.photo(), 640), masks)

    panels = list(evaluation.visit(panel, "Drawing", pairs=pairs))
    return _grid([panels[i : i + 3] for i in range(0, len(panels), 3)], 3.3, legend=False)


def of_run(study: Study, named: Sequence[Pair]) -> list[Drawing]:
    """Figures 3 to 5: the `named` images, or the best, median and worst."""
    evaluation, ranked = study.evaluation, [study.evaluation.pairs[i] for i in study.ranked()]
    middle, few = len(ranked) // 2, min(3, max(len(ranked) // 3, 1))
    if named:
        groups = {("3-chosen", "3. Chosen cases"): [("", pair) for pair in named]}
    else:
        best = [("Best: ", pair) for pair in ranked[:few]] + [("Median: ", ranked[middle])]
        worst = [("Worst: ", pair) for pair in ranked[::-1][:few]]
        order = f"by the BER of {evaluation.selections[0].label}"
        groups = {
            ("3-best", f"3. The best and median cases {order}"): best,
            ("5-worst", f"5. The worst cases {order}"): worst,
        }
    drawings = [
        Drawing(f"figure-{name}-{study.slug}", f"Figure {text}.", cases(evaluation, labelled))
        for (name, text), labelled in groups.items()
    ]
    if study.has_masks:
        shown = named or [ranked[i] for i in dict.fromkeys([0, middle, len(ranked) - 1])]
        caption = "Figure 4. All of SAM's masks over the image."
        drawings.insert(
            1, Drawing(f"figure-4-masks-{study.slug}", caption, all_masks(evaluation, shown))
        )
    return drawings
