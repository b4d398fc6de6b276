"""The figures of one run on one dataset, as plain data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sameval.core.names import ImageName
from sameval.core.options import SHADOW
from sameval.scoring.protocols import PROTOCOLS, Counts


@dataclass(frozen=True)
class Row:
    """One line of results. Errors are in percent, and None where they are undefined."""

    dataset: str
    subset: str | None
    selection: str | None
    protocol: str
    images: int
    tp: int
    fp: int
    fn: int
    tn: int
    ber: float | None
    shadow_error: float | None
    non_shadow_error: float | None
    run: str
    settings: dict[str, Any] = field(hash=False)
    measures: dict[str, float | None] = field(hash=False)


@dataclass(frozen=True)
class About:
    """What was scored, and on what."""

    run: str
    label: str
    """The same, but always with a precision other than fp32."""
    dataset: str
    dataset_title: str
    official_size: int | None = None
    """Of the official test split that the images are from, if they are."""
    target: str = SHADOW
    settings: dict[str, Any] = field(default_factory=dict)
    by_head: bool = False
    """Whether imported maps are a head's."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """It prints as a table, and holds no images, so it can be pickled."""

    about: About
    image_names: list[str]
    protocols: list[str]
    selections: list[str | None]
    """None stands for another detector's predictions."""
    counts: np.ndarray
    """[image_names, protocols, selections, 4]: the pixels that are TP, FP, FN and TN."""
    measures: dict[str | None, list[dict[str, float | None]]]
    """For the whole (None) and for each subset: each selection's measures."""
    remarks: tuple[str, ...] = ()

    @property
    def whole(self) -> bool:
        """Whether it covers a whole official test split."""
        return len(self.counts) == self.about.official_size

    @property
    def extent(self) -> str:
        official, count = self.about.official_size, len(self.counts)
        images = "1 image" if count == 1 else f"{count} images"
        if official is None or self.whole:
            return images
        return (
            f"{images}, {'partial' if count < official else 'unofficial'}: the split has {official}"
        )

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        notes = list(self.remarks)
        if any(row.ber is None for row in self.rows):
            notes.append(
                "An error is undefined where it has no pixels to divide by, such as no "
                f"{self.about.target}."
            )
        return notes

    def counts_of(self, subset: str | None) -> np.ndarray:
        subsets = (ImageName.parse(name).subset for name in self.image_names)
        return self.counts[[subset in (None, own) for own in subsets]]

    @cached_property
    def rows(self) -> list[Row]:
        """`standard` first; within a protocol the whole dataset, then its subsets."""
        about, rows = self.about, []
        for index, protocol in enumerate(self.protocols):
            for subset in sorted(self.measures, key=lambda subset: subset or ""):
                counts = self.counts_of(subset)[:, index]
                parts = zip(self.selections, counts.sum(axis=0), self.measures[subset], strict=True)
                for selection, total, measures in parts:
                    counted = Counts(*total.tolist())
                    errors = PROTOCOLS[protocol].errors(counted).tolist()
                    ber, shadow, other = (None if np.isnan(error) else error for error in errors)
                    row = Row(
                        about.dataset,
                        subset,
                        selection,
                        protocol,
                        len(counts),
                        **counted._asdict(),
                        ber=ber,
                        shadow_error=shadow,
                        non_shadow_error=other,
                        run=about.run,
                        settings=about.settings,
                        measures=measures,
                    )
                    rows.append(row)
        return rows

    def __repr__(self) -> str:
        from sameval.scoring.tables import results_table

        return results_table(self).as_text()

    def _repr_html_(self) -> str:
        from sameval.scoring.tables import results_table

        return results_table(self).as_html()
