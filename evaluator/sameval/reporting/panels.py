"""The figures that are grids of pictures. File names go in their captions, and never in them."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sameval.core.pictures import OUTCOMES, draw_prompts, error_overlay, fitted, masks_overlay
from sameval.core.prediction import BOXES, CLICKS, MASKS
from sameval.core.table import cell_text
from sameval.data.pairs import Pair
from sameval.reporting.drawing import STYLE, Drawing, wrapped
from sameval.reporting.naming import slug
from sameval.reporting.study import Study
from sameval.scoring.evaluation import Evaluation
from sameval.scoring.protocols import STANDARD, Counts
from sameval.scoring.scene import Scene

MOST_PIXELS = 2048
"""To a side of a picture. A smaller photo keeps its own resolution."""
_MOST_COLUMNS = 8

Panel = tuple[str, np.ndarray]


@rc_context(STYLE)
def _grid(rows: Sequence[Sequence[Panel]], inches: float, target: str | None) -> Figure:
    """Pictures under their titles, each row as high as they need. A `target` adds the legend."""
    aspects = [max(picture.shape[0] / picture.shape[1] for _, picture in row) for row in rows]
    heights = [inches * min(aspect, 1.3) for aspect in aspects]
    title = 0.14 + 0.14 * max(text.count("\n") + 1 for row in rows for text, _ in row)
    gap, foot = 0.08, 0.35 if target else 0.08
    width = max(map(len, rows)) * (inches + gap) + gap
    height = top = sum(heights) + title * len(rows) + foot
    figure = Figure((width, height))
    for row, tall in zip(rows, heights, strict=True):
        top -= title + tall
        for column, (text, picture) in enumerate(row):
            left = gap + column * (inches + gap)
            panel = figure.add_axes((left / width, top / height, inches / width, tall / height))
            panel.imshow(picture)
            panel.set_title(text, fontsize=8, pad=3)
            panel.set_axis_off()
    if target:
        names = [wrapped(f"{target} {name}", 40) if name == "found" else name for name in OUTCOMES]
        keys = [Patch(color=np.divide(colour, 255).tolist()) for colour in OUTCOMES.values()]
        figure.legend(keys, names, loc="lower center", ncols=len(keys))
    return figure


def _photo_and_truth(scene: Scene, title: str) -> list[Panel]:
    truth = fitted(scene.truth(STANDARD.count_above).to_pixels(), MOST_PIXELS)
    white = np.dstack([truth * np.uint8(255)] * 3)
    return [(title, fitted(scene.photo(), MOST_PIXELS)), ("Ground truth", white)]


def _errors(evaluation: Evaluation, scene: Scene, titles: Sequence[str]) -> list[Panel]:
    """A panel for each selection, with the prompts that led to its mask."""
    photo, truth = fitted(scene.photo(), MOST_PIXELS), scene.truth(STANDARD.count_above)
    true_pixels, panels = fitted(truth.to_pixels(), MOST_PIXELS), []
    for selection, mask, title in zip(
        evaluation.selections, evaluation.choose(scene), titles, strict=True
    ):
        picture = error_overlay(photo, fitted(mask.to_pixels(), MOST_PIXELS), true_pixels)
        if selection.needs in (BOXES, CLICKS):
            facts = scene.found(selection.needs).facts
            clicks = [(*fact["point"], fact["label"]) for fact in facts if "point" in fact]
            boxes = [box for fact in facts for box in fact.get("boxes", [])]
            picture = draw_prompts(picture, clicks, boxes, len(photo) / truth.size[0])
        ber = cell_text(STANDARD.errors(Counts.of(mask, truth))[0], 1)
        panels.append((f"{wrapped(title, 30)}\nBER {ber}", picture))
    return panels


def cases(evaluation: Evaluation, labelled: Sequence[tuple[str, Pair]]) -> Figure:
    """A row for each pair: image, ground truth, all masks, and each selection's errors."""
    labels = {pair.photo.name: label for label, pair in labelled}

    def panels(scene: Scene) -> list[Panel]:
        row = _photo_and_truth(scene, labels[scene.pair.photo.name] or "Photo")
        if MASKS in evaluation.sources:
            masks = scene.found(MASKS).masks
            row.append((f"All {len(masks)} masks", masks_overlay(row[0][1], masks)))
        return row + _errors(evaluation, scene, [s.marked_label for s in evaluation.selections])

    rows = list(evaluation.visit(panels, "Drawing", pairs=[pair for _, pair in labelled]))
    return _grid(rows, 2.0, evaluation.about.target)


def _all_masks(evaluation: Evaluation, pairs: Sequence[Pair], outlined: int | None) -> Figure:
    def panel(scene: Scene) -> Panel:
        masks = scene.found(MASKS).masks
        selected = None if outlined is None else evaluation.choose(scene)[outlined]
        return f"{len(masks)} masks", masks_overlay(
            fitted(scene.photo(), MOST_PIXELS), masks, selected
        )

    panels = list(evaluation.visit(panel, "Drawing", pairs=pairs))
    return _grid(list(itertools.batched(panels, 3, strict=False)), 3.3, None)


def _listed(pairs: Sequence[Pair]) -> str:
    return f"Images: {', '.join(pair.photo.name for pair in pairs)}."


def of_run(study: Study, named: Sequence[Pair]) -> Iterator[Drawing]:
    """Figures 3 to 5: the `named` images, or the best, median and worst."""
    evaluation, ranked = study.evaluation, [study.evaluation.pairs[i] for i in study.ranked()]
    middle, few = len(ranked) // 2, min(3, max(len(ranked) // 3, 1))
    order = f"by the BER of {study.leading_label}"

    def drawing(name: str, text: str, labelled: list[tuple[str, Pair]]) -> Drawing:
        caption = f"Figure {text}. {_listed([pair for _, pair in labelled])}"
        return Drawing(f"figure-{name}-{study.slug}", caption, cases(evaluation, labelled))

    if named:
        yield drawing("3-chosen", "3. Chosen cases", [("", pair) for pair in named])
    else:
        best = [("Best", pair) for pair in ranked[:few]]
        best += [("Median", ranked[middle])] if middle >= few else []
        yield drawing("3-best", f"3. The best and median cases {order}", best)
    if study.has_masks:
        shown = named or [ranked[i] for i in dict.fromkeys([0, middle, len(ranked) - 1])]
        first = next((i for i, s in enumerate(evaluation.selections) if s.needs == MASKS), None)
        outline = (
            ""
            if first is None
            else f", with the choice of {evaluation.selections[first].label} outlined"
        )
        caption = f"Figure 4. All of SAM's masks{outline}. {_listed(shown)}"
        yield Drawing(f"figure-4-masks-{study.slug}", caption, _all_masks(evaluation, shown, first))
    if not named:
        yield drawing(
            "5-worst", f"5. The worst cases {order}", [("Worst", p) for p in ranked[::-1][:few]]
        )


def side_by_side(studies: Sequence[Study], named: Sequence[Pair]) -> Drawing:
    """All methods on the same images: those `named`, or some from easy to hard."""
    first, methods = studies[0], dict.fromkeys(m for study in studies for m in study.methods)
    columns = len(methods) + 2
    if columns > _MOST_COLUMNS:
        columns = 6
    places = [first.evaluation.pairs.index(pair) for pair in named]
    if not places:
        order = np.argsort(np.hstack([study.bers for study in studies]).mean(axis=1), kind="stable")
        shares = (0.25, 0.5, 0.75) if len(methods) + 2 == columns else (0.3, 0.6)
        places = list(dict.fromkeys(int(order[int(share * len(order))]) for share in shares))

    def panels(study: Study, place: int) -> dict[str, Panel]:
        def look(scene: Scene) -> list[Panel]:
            return [
                *_photo_and_truth(scene, "Photo"),
                *_errors(study.evaluation, scene, study.methods),
            ]

        (found,) = study.evaluation.visit(look, "Drawing", pairs=[study.evaluation.pairs[place]])
        return dict(zip(["/photo", "/truth", *study.methods], found, strict=True))

    rows: list[Sequence[Panel]] = []
    for place in places:
        by_method = {key: panel for study in studies for key, panel in panels(study, place).items()}
        rows += itertools.batched(by_method.values(), columns, strict=False)
    title = first.about.dataset_title
    caption = (
        f"{title}: all methods side by side. {_listed([first.evaluation.pairs[p] for p in places])}"
    )
    return Drawing(f"methods-{slug(title)}", caption, _grid(rows, 2.0, first.about.target))
