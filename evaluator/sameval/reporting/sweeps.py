"""Finding the runs that differ only in the generator's settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from sameval.core.prediction import MASKS
from sameval.core.settings import numeric_settings
from sameval.reporting.study import image_set
from sameval.scoring.evaluation import Evaluation
from sameval.store.record import RunRecord

MOST_SHOWN = 4
"""A larger sweep has only one of its runs in the rest of the report."""


@dataclass(frozen=True)
class Sweep:
    settings: list[str]
    """Those that vary."""
    members: list[int]
    """Indices of the runs, in the order of those settings."""
    central: int
    """The one that is nearest to the defaults."""

    @property
    def folded(self) -> set[int]:
        return set(self.members) - {self.central} if len(self.members) > MOST_SHOWN else set()


def find_sweeps(evaluations: Sequence[Evaluation], records: Sequence[RunRecord]) -> list[Sweep]:
    groups = defaultdict(list)
    for index, (evaluation, record) in enumerate(zip(evaluations, records, strict=True)):
        uses_masks = any(selection.needs == MASKS for selection in evaluation.selections)
        if uses_masks and record.identity.get("points_per_side"):
            model = record.identity["model_sha256"], record.identity["precision"]
            groups[image_set(evaluation), model].append(index)
    return list(filter(None, (_sweep(members, records) for members in groups.values())))


def _sweep(members: list[int], records: Sequence[RunRecord]) -> Sweep | None:
    values = {index: records[index].identity for index in members}
    names = [setting.name for setting in numeric_settings()]
    varied = [name for name in names if len({own.get(name) for own in values.values()}) > 1]
    defaults = records[members[0]].defaults()

    def distance(index: int) -> float:
        return sum(abs(values[index][n] - defaults[n]) / (defaults[n] or 1) for n in varied)

    ordered = sorted(members, key=lambda index: [values[index][name] for name in varied])
    return Sweep(varied, ordered, min(ordered, key=distance)) if varied else None
