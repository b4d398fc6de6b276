"""The figures with axes. The panels of each share their scales."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from sameval.reporting import statistics
from sameval.reporting.drawing import STYLE, Drawing, wrapped
from sameval.reporting.study import Study

_OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#555555"]
_SHADES = [("tab20b", 0), ("tab20c", 1), ("tab20b", 2), ("tab20b", 1)]
"""Each has five hues, four places apart. The palest shades would not show as lines."""
_PALETTE = _OKABE_ITO + [
    to_hex(colormaps[name](4 * hue + shade)) for name, shade in _SHADES for hue in range(5)
]
_PLAIN = "#7A8794"
_DASHES = ["-", "--", ":", "-."]
_MARKERS = "os^Dv"

Colours = dict[str, str]


def method_colours(studies: Sequence[Study]) -> Colours:
    """A colour for each method, which it keeps in every chart."""
    methods = dict.fromkeys(method for study in studies for method in study.methods)
    return dict(zip(methods, itertools.cycle(_PALETTE)))


def _panels(
    titles: Sequence[str], columns: int = 2, share_x: bool = True
) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), columns)
    rows = math.ceil(len(titles) / columns)
    figure = Figure((min(4.6 * columns, 10.5), 2.8 * rows))
    figure.set_layout_engine("constrained", hspace=0.08)
    axes: list[Axes] = []
    for index, title in enumerate(titles):
        first = axes[0] if axes else None
        chart = figure.add_subplot(
            rows, columns, index + 1, sharey=first, sharex=first if share_x else None
        )
        chart.set_title(wrapped(title, 60))
        axes.append(chart)
    return figure, axes


@rc_context(STYLE)
def mask_counts(studies: Sequence[Study]) -> Drawing:
    figure, axes = _panels([study.title for study in studies])
    counts = [[len(image.mask_shares) for image in study.images] for study in studies]
    most = max(map(max, counts))
    step = max(1, math.ceil(most / 40))
    for chart, own in zip(axes, counts, strict=True):
        shares = np.full(len(own), 100 / len(own))
        chart.hist(own, range(0, most + step + 1, step), weights=shares, color=_PLAIN, rwidth=0.9)
        chart.set(xlabel="Masks in an image", ylabel="Images, %")
    return Drawing("figure-1-mask-counts", "Figure 1. How many masks SAM finds.", figure)


@rc_context(STYLE)
def mask_sizes(studies: Sequence[Study]) -> Drawing:
    figure, axes = _panels([study.title for study in studies])
    for chart, study in zip(axes, studies, strict=True):
        shares = 100 * np.concatenate([image.mask_shares for image in study.images])
        counts, edges = np.histogram(shares, np.arange(0, 101, 10))
        bars = chart.bar(edges[:-1] + 5, 100 * counts / max(len(shares), 1), 9, color=_PLAIN)
        chart.bar_label(bars, fmt="%.1f", fontsize=7)
        chart.set(
            xlabel="Share of the image that a mask covers, %", ylabel="Masks, %", xticks=edges
        )
    return Drawing("figure-2-mask-sizes", "Figure 2. How large SAM's masks are.", figure)


@rc_context(STYLE)
def error_by_size(studies: Sequence[Study], colours: Colours) -> Drawing:
    figure, axes = _panels([study.title for study in studies], share_x=False)
    for chart, study in zip(axes, studies, strict=True):
        images, errors = statistics.errors_by_size(study)
        width, places = 0.8 / len(study.methods), np.arange(len(images))
        for index, selection in enumerate(study.evaluation.selections):
            heights, colour = np.nan_to_num(errors[:, index, 0]), colours[study.methods[index]]
            centres = places + (index + 0.5) * width - 0.4
            chart.bar(centres, heights, width, label=selection.marked_label, color=colour)
        labels = zip(statistics.SIZE_LABELS, images, strict=True)
        chart.set_xticks(places, [f"{size}\nn = {count}" for size, count in labels])
        chart.set_xlabel(wrapped(f"Share of the image that is {study.about.target}", 60))
        chart.set_ylabel("Standard BER")
        chart.margins(y=0.35)
        chart.legend(ncols=3, loc="upper center", fontsize=7)
    return Drawing("error-by-size", f"Error by the size of the {studies[0].about.target}.", figure)


@rc_context(STYLE)
def clicks(studies: Sequence[Study], colours: Colours) -> Drawing:
    sets = statistics.by_image_set(studies)
    figure, axes = _panels([group[0].about.dataset_title for group in sets])
    for chart, group in zip(axes, sets, strict=True):
        lines = []
        for study, marker in zip(group, itertools.cycle(_MARKERS)):
            bers = statistics.bers_by_clicks(study)
            colour = colours[study.methods[study.result.selections.index("click")]]
            lines += chart.plot(range(1, len(bers) + 1), bers, marker=marker, ms=4, color=colour)
        chart.set(xlabel="Most clicks allowed", ylabel="Standard BER")
        chart.xaxis.set_major_locator(MaxNLocator(integer=True))
        chart.legend(lines, [wrapped(study.about.label, 40) for study in group], fontsize=7)
    return Drawing("clicks", "BER against the number of clicks, which an oracle places.", figure)


@rc_context(STYLE)
def sweep(
    studies: Sequence[Study], settings: Sequence[str], central: Study, colours: Colours
) -> Drawing:
    """A panel for each setting and selection, with a line for each value of the other settings."""
    names = statistics.swept_selections(studies)
    panels = list(itertools.product(settings, names))
    figure, axes = _panels([f"{name} (oracle)" for _, name in panels], len(names), share_x=False)
    for chart, (setting, name) in zip(axes, panels, strict=True):
        owner = next(s for s in [central, *studies] if name in s.result.selections)
        colour = colours[owner.methods[owner.result.selections.index(name)]]
        lines, others = defaultdict(list), [other for other in settings if other != setting]
        for study in studies:
            values = study.record.identity
            label = ", ".join(f"{values[other]:g}" for other in others)
            lines[label].append((values[setting], statistics.ber_of(study, name)))
        styles = zip(itertools.cycle(_DASHES), itertools.cycle(_MARKERS))
        for (label, points), (dash, marker) in zip(lines.items(), styles, strict=False):
            x, y = zip(*sorted(points), strict=True)
            chart.plot(x, y, ls=dash, marker=marker, ms=4, color=colour, label=label)
        chart.set(xlabel=setting, ylabel="Standard BER")
        if 1 < len(lines) <= 12 and name == names[-1]:
            title = ",\n".join(others)
            chart.legend(
                title=title, title_fontsize=7, fontsize=7, loc=(1.02, 0.3), handlelength=3.5
            )
    caption = (
        f"{central.about.dataset_title}: BER of {central.record.traits()[0]} against each setting."
    )
    return Drawing(f"sweep-{central.slug}", caption, figure)
