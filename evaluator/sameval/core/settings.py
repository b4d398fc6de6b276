"""The generator's settings, declared once for the CLI, the API and the run folder."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, Self

from sameval_models.errors import SamevalError, check_choice, refuse
from sameval_models.families import Family

MAX_SIDE_POINTS = 128
MAX_COMBINATIONS = 1000
DEFAULT_CLICKS, MAX_CLICKS = 6, 100

Grids = Sequence[Sequence[Sequence[float]]]


def _setting(default: float | None, low: float, high: float, text: str) -> Any:
    return field(default=default, metadata={"low": low, "high": high, "help": text})


def option_name(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """The parameters of Meta's `SamAutomaticMaskGenerator`, under its names and defaults.

    `pred_iou_thresh` is by default that of the model's family, which `for_family` fills in.
    """

    points_per_side: int | None = _setting(
        32, 1, MAX_SIDE_POINTS, "Points along each side of the prompt grid."
    )
    points_per_batch: int | None = _setting(
        None, 1, 16384, "The most points to decode at once. Tuned to the device by default."
    )
    pred_iou_thresh: float | None = _setting(
        None, 0, 1, "Keep masks whose predicted IoU is above this: 0.88 for SAM, 0.8 for SAM 2."
    )
    stability_score_thresh: float = _setting(
        0.95, 0, 1, "Keep masks at least this stable; 0 keeps all."
    )
    stability_score_offset: float = _setting(
        1.0, 0, 100, "How far the logits' cut-off moves each way to measure stability."
    )
    box_nms_thresh: float = _setting(0.7, 0, 1, "Box IoU above which a mask is a duplicate.")
    crop_n_layers: int = _setting(0, 0, 4, "Layers of crops to run too; layer i has 4**i crops.")
    crop_nms_thresh: float = _setting(
        0.7, 0, 1, "Box IoU above which another crop's mask is a duplicate."
    )
    crop_overlap_ratio: float = _setting(
        512 / 1500, 0, 1, "Overlap of the first layer's crops, as a share of the short side."
    )
    crop_n_points_downscale_factor: float = _setting(
        1, 1, 128, "Each layer of crops divides the points per side by this."
    )
    min_mask_region_area: int = _setting(
        0, 0, 10**9, "Fill holes and drop islands of fewer pixels than this."
    )
    point_grids: Grids | None = field(
        default=None,
        metadata={"metavar": "FILE", "help": "JSON: for each layer of crops, (x, y) from 0 to 1."},
    )

    def __post_init__(self) -> None:
        problems = [problem for setting in numeric_settings() if (problem := self._check(setting))]
        refuse(problems, "Settings out of range")
        if self.point_grids is not None:
            if self.points_per_side not in (None, Settings.points_per_side):
                raise SamevalError("Give either --points-per-side or --point-grids, not both.")
            grids = _checked_grids(self.point_grids, self.crop_n_layers + 1)
            object.__setattr__(self, "point_grids", grids)
            object.__setattr__(self, "points_per_side", None)
        elif self.points_per_side is None:
            raise SamevalError("Give either --points-per-side or --point-grids.")
        elif self.points_in_layer(self.crop_n_layers) == 0:
            raise SamevalError("--crop-n-points-downscale-factor leaves the last crops no points.")

    def _check(self, setting: Field) -> str | None:
        """Make the value a plain number, so that 1, 1.0 and numpy's name the same run."""
        value = getattr(self, setting.name)
        low, high = setting.metadata["low"], setting.metadata["high"]
        if value is None and setting.type not in (int, float):
            return None
        whole = is_whole(setting)
        if not (isinstance(value, Integral if whole else Real) and low <= value <= high):
            kind = "whole number" if whole else "number"
            return (
                f"{option_name(setting.name)} must be a {kind} from {low} to {high}, not {value!r}"
            )
        as_int = whole or (isinstance(setting.default, int) and float(value).is_integer())
        object.__setattr__(self, setting.name, int(float(value)) if as_int else float(value))
        return None

    def for_family(self, family: Family) -> Self:
        if self.pred_iou_thresh is None:
            return replace(self, pred_iou_thresh=family.pred_iou_thresh)
        return self

    def points_in_layer(self, layer: int) -> int:
        """Points to a side in a layer of crops."""
        return int((self.points_per_side or 0) / self.crop_n_points_downscale_factor**layer)

    def recipe(self) -> dict[str, Any]:
        """The settings that the masks depend on."""
        return {name: value for name, value in vars(self).items() if name != "points_per_batch"}

    def swept(self, sweep: Mapping[str, Iterable[float]]) -> list[Self]:
        """Every combination of the values that `sweep` gives for some of the settings."""
        values: dict[str, list[Any]] = {}
        for given, numbers in sweep.items():
            name = given.removeprefix("--").replace("-", "_")
            check_choice("--sweep", name, (setting.name for setting in numeric_settings()))
            values[name] = list(dict.fromkeys([*values.get(name, []), *numbers]))
        if not 0 < (count := math.prod(map(len, values.values()))) <= MAX_COMBINATIONS:
            raise SamevalError(
                f"--sweep has {count:,} combinations, and must have 1 to {MAX_COMBINATIONS:,}."
            )
        return [
            replace(self, **dict(zip(values, combination, strict=True)))
            for combination in itertools.product(*values.values())
        ]


def numeric_settings() -> list[Field]:
    return [setting for setting in fields(Settings) if "low" in setting.metadata]


def is_whole(setting: Field) -> bool:
    return setting.type in (int, int | None)


def _checked_grids(grids: Grids, layers: int) -> Grids:
    try:
        checked = tuple(tuple((float(x), float(y)) for x, y in grid) for grid in grids)[:layers]
    except TypeError, ValueError:
        checked = ()
    in_range = all(0 <= value <= 1 for grid in checked for point in grid for value in point)
    sized = all(0 < len(grid) <= MAX_SIDE_POINTS**2 for grid in checked)
    if len(checked) < layers or not in_range or not sized:
        raise SamevalError(
            f"--point-grids must hold {layers} list(s), one for each layer of crops, of 1 to "
            f"{MAX_SIDE_POINTS**2:,} points as (x, y) from 0 to 1."
        )
    return checked
