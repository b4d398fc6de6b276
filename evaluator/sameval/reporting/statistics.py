"""The report's tables that go beyond the paper."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from sameval.core.prediction import MASKS
from sameval.core.table import Cell, Line, Table
from sameval.reporting.study import Study
from sameval.scoring.bootstrap import RESAMPLES, interval, resample
from sameval.scoring.literature import ORACLE
from sameval.scoring.measures import STRETCHED
from sameval.scoring.protocols import PROTOCOLS, STANDARD
from sameval.scoring.selections import SELECTIONS
from sameval.scoring.tables import MEASURE_DECIMALS, error_columns, oracle_notes, results_table

SIZE_EDGES = [0, 5, 10, 20, 40, 100]
"""Bins of shadow size, in percent of the image."""
SIZE_LABELS = [f"{low} to {high}%" for low, high in itertools.pairwise(SIZE_EDGES)]
_BOUNDS = ["95% low", "95% high"]


def _method(seed: int) -> str:
    return f"Intervals are percentiles of {RESAMPLES:,} resamples of the images, with seed {seed}."


def by_image_set(studies: Sequence[Study]) -> list[list[Study]]:
    groups = defaultdict(list)
    for study in studies:
        groups[study.image_set].append(study)
    return list(groups.values())


def summary(studies: Sequence[Study]) -> Table:
    """Methods by datasets. Oracles stand apart, and each of the two groups has its best in bold."""
    sets = by_image_set(studies)
    figures: dict[tuple[bool, str], np.ndarray] = defaultdict(
        lambda: np.full((len(sets), 3), np.nan)
    )
    labels = [study.about.label for study in studies]
    placed = [(place, study) for place, group in enumerate(sets) for study in group]
    # A model's rows stay together, though its selections may differ from one dataset to the next.
    for place, study in sorted(placed, key=lambda pair: labels.index(pair[1].about.label)):
        for selection, method, errors in zip(
            study.evaluation.selections, study.methods, study.errors, strict=True
        ):
            figures[selection.oracle, method][place] = errors
    lines = []
    sections = {False: "Without the ground truth", True: "Oracles, with the ground truth"}
    for oracle, section in sections.items():
        methods = {method: errors for (kind, method), errors in figures.items() if kind == oracle}
        best = np.fmin.reduce([errors[:, 0] for errors in methods.values()], initial=np.nan)
        for index, (method, errors) in enumerate(methods.items()):
            bold = (1 + 3 * np.flatnonzero(errors[:, 0] == best)).tolist()
            cells = [method, *errors.ravel().tolist()]
            notes = [ORACLE] if oracle else []
            lines.append(Line(cells, notes, bold=bold, section=None if index else section))
    targets = [group[0].about.target for group in sets]
    columns = [name.removesuffix(" error") for target in targets for name in error_columns(target)]
    groups = [("", 1), *((group[0].about.dataset_title, 3) for group in sets)]
    extents = "; ".join(f"{g[0].about.dataset_title}: {g[0].result.extent}" for g in sets)
    title = "Balanced error rate and its two parts, in percent, under the standard protocol"
    remarks = [f"Lower is better, and the best of each group is in bold. {extents}."]
    return Table("summary", title, ["Method", *columns], lines, remarks, groups=groups)


def results_with_intervals(study: Study, with_measures: bool) -> Table:
    result = study.result
    if not with_measures:
        blank = {
            subset: [dict[str, float | None]() for _ in own]
            for subset, own in result.measures.items()
        }
        result = replace(
            result, measures=blank, remarks=tuple(r for r in result.remarks if r != STRETCHED)
        )
    table = results_table(result)
    resampled = {
        subset: resample(result.counts_of(subset), study.seed) for subset in result.measures
    }
    place, lines = table.columns.index("BER") + 1, []
    for row, line in zip(result.rows, table.lines, strict=True):
        protocol, selection = (
            result.protocols.index(row.protocol),
            result.selections.index(row.selection),
        )
        counts = resampled[row.subset][:, protocol, selection]
        bounds = interval(PROTOCOLS[row.protocol].errors(counts)[:, 0])
        lines.append(replace(line, cells=[*line.cells[:place], *bounds, *line.cells[place:]]))
    return replace(
        table,
        name=f"results-{study.slug}",
        columns=[*table.columns[:place], *_BOUNDS, *table.columns[place:]],
        lines=lines,
        remarks=[*table.remarks, _method(study.seed)],
    )


def measures(studies: Sequence[Study]) -> Table:
    lines = [
        Line(
            [study.title, SELECTIONS[name].label, len(study.images), *own.values()],
            oracle_notes(name),
        )
        for study in studies
        for name, own in zip(study.result.selections, study.result.measures[None], strict=True)
    ]
    remarks = [
        f"An image without {studies[0].about.target} scores 0 in IoU and the F-measures, and is "
        "left out of the mean BER."
    ]
    if any(STRETCHED in study.result.remarks for study in studies):
        remarks.append(STRETCHED)
    columns = ["Run", "Selection", "Images", *(m.title for m in studies[0].evaluation.measures)]
    return Table("measures", "Means over images", columns, lines, remarks, MEASURE_DECIMALS)


def differences(studies: Sequence[Study]) -> list[Table]:
    lines = {}  # The threshold is one method, however many runs select it.
    for a, i, b, j in (c for group in by_image_set(studies) for c in _comparisons(group)):
        notes = oracle_notes(a.result.selections[i]) or oracle_notes(b.result.selections[j])
        names = a.about.dataset_title, a.methods[i], b.methods[j]
        key = a.image_set, frozenset(names[1:])
        lines[key] = Line([*names, *_difference(a, i, b, j)], notes)
    columns = ["Dataset", "A", "B", "A minus B", *_BOUNDS]
    remark = f"{_method(studies[0].seed)} A and B are scored on the same resamples."
    title = "Paired differences in standard BER"
    return [Table("differences", title, columns, list(lines.values()), [remark])] if lines else []


def _difference(a: Study, i: int, b: Study, j: int) -> list[float]:
    """The BER of selection `i` of one run less that of `j` of another, and its interval."""
    resampled = a.resampled_bers[:, i] - b.resampled_bers[:, j]
    return [a.errors[i, 0] - b.errors[j, 0], *interval(resampled)]


def _comparisons(studies: Sequence[Study]) -> Iterator[tuple[Study, int, Study, int]]:
    """The selections of each run against each other; then for two runs, like selections, or all of
    them if they have none in common."""
    for study in studies:
        for i, j in itertools.combinations(range(len(study.methods)), 2):
            yield study, i, study, j
    for a, b in itertools.combinations(studies, 2):
        every = itertools.product(range(len(a.methods)), range(len(b.methods)))
        pairs = [(i, j) for i, j in every if a.methods[i] != b.methods[j]]
        like = [(i, j) for i, j in pairs if a.result.selections[i] == b.result.selections[j]]
        yield from ((a, i, b, j) for i, j in like or pairs)


def swept_selections(studies: Sequence[Study]) -> list[str | None]:
    """Those that read the generator's masks, in any run of a sweep."""
    names = (s.name for study in studies for s in study.evaluation.selections if s.needs == MASKS)
    return list(dict.fromkeys(names))


def ber_of(study: Study, selection: str | None) -> float:
    names = study.result.selections
    return float(study.errors[names.index(selection), 0]) if selection in names else np.nan


def sweep(studies: Sequence[Study], settings: Sequence[str], central: Study) -> Table:
    names, lines = swept_selections(studies), []
    bers = np.array([[ber_of(study, name) for name in names] for study in studies])
    for study, own in zip(studies, bers, strict=True):
        cells = _values(study, settings)
        cells.append(float(np.mean([len(image.mask_shares) for image in study.images])))
        bold = len(cells) + 3 * np.flatnonzero(own == np.fmin.reduce(bers))
        for name, ber in zip(names, own, strict=True):
            chosen = [selection == name for selection in study.result.selections]
            cells += [ber, *interval(study.resampled_bers[:, chosen])]
        lines.append(Line(cells, bold=bold.tolist()))
    return Table(
        f"sweep-{central.slug}",
        f"{central.about.dataset_title}: standard BER of {central.record.traits()[0]} by setting",
        [*settings, "Masks an image", *["BER", *_BOUNDS] * len(names)],
        lines,
        [ORACLE, _method(central.seed)],
        {"Masks an image": 1},
        groups=[("", len(settings) + 1), *((str(name), 3) for name in names)],
    )


def sweep_differences(studies: Sequence[Study], settings: Sequence[str], central: Study) -> Table:
    names, lines = swept_selections(studies), []
    for study in studies:
        cells, own, theirs = _values(study, settings), study.result, central.result
        for name in names:
            if name in own.selections and name in theirs.selections:
                i, j = own.selections.index(name), theirs.selections.index(name)
                cells += _difference(study, i, central, j)
            else:
                cells += [None] * 3
        if study is not central:
            lines.append(Line(cells))
    base = ", ".join(map("{} {}".format, settings, _values(central, settings), strict=True))
    return Table(
        f"differences-sweep-{central.slug}",
        f"{central.about.dataset_title}: change in the standard BER of "
        f"{central.record.traits()[0]} from {base}",
        [*settings, *["Change", *_BOUNDS] * len(names)],
        lines,
        [ORACLE, f"{_method(central.seed)} Both sides are scored on the same resamples."],
        groups=[("", len(settings)), *((str(name), 3) for name in names)],
    )


def _values(study: Study, settings: Sequence[str]) -> list[Cell]:
    return [f"{study.record.identity[name]:g}" for name in settings]


def bers_by_clicks(study: Study) -> np.ndarray:
    return STANDARD.errors(np.sum([image.by_clicks for image in study.images], axis=0))[:, 0]


def clicks(studies: Sequence[Study]) -> Table:
    curves = [bers_by_clicks(study).tolist() for study in studies]
    most = max(map(len, curves))
    lines = [
        Line([study.title, *curve, *[None] * (most - len(curve))])
        for study, curve in zip(studies, curves, strict=True)
    ]
    columns = ["Run", *(str(number + 1) for number in range(most))]
    return Table("clicks", "Standard BER by the most clicks allowed", columns, lines, [ORACLE])


def errors_by_size(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """The images in each bin of shadow size, and their pooled errors as [bins, selections, 3]."""
    bins = np.digitize(study.shadow_percent, SIZE_EDGES[1:-1])
    members = bins == np.arange(len(SIZE_LABELS))[:, None]
    return members.sum(axis=1), STANDARD.errors(np.tensordot(members, study.counts, 1))


def by_size(study: Study) -> Table:
    lines = [
        Line([label, int(images), selection.label, *errors], oracle_notes(selection.name))
        for label, images, by_selection in zip(SIZE_LABELS, *errors_by_size(study), strict=True)
        for selection, errors in zip(study.evaluation.selections, by_selection, strict=True)
        if images
    ]
    target = study.about.target
    title = f"{study.title}, errors by {target} size (standard protocol)"
    columns = [target.capitalize(), "Images", "Selection", *error_columns(target)]
    return Table(f"by-size-{study.slug}", title, columns, lines)


def per_image(study: Study) -> Table:
    columns: dict[str, Sequence[Cell]] = {
        "Image": study.result.image_names,
        f"{study.about.target.capitalize()}, %": study.shadow_percent.tolist(),
    }
    if study.has_masks:
        columns["Masks"] = [len(image.mask_shares) for image in study.images]
    for selection, bers in zip(study.evaluation.selections, study.bers.T, strict=True):
        columns[f"BER, {selection.marked_label}"] = bers.tolist()
    lines = [Line(cells) for cells in zip(*columns.values(), strict=True)]
    title = f"{study.title}, each image"
    return Table(f"per-image-{study.slug}", title, list(columns), lines, is_listing=True)
