"""The generator's settings, declared once for the CLI, the API and the run folder."""

from dataclasses import asdict, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from sameval_models.errors import refuse


def _setting(default: float | None, low: float, high: float, text: str) -> Any:
    return field(default=default, metadata={"low": low, "high": high, "help": text})


def option_name(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Settings:
    """The parameters of Meta's `SamAutomaticMaskGenerator`, under its names and defaults."""

    points_per_side: int = _setting(32, 1, 128, "Points along each side of the prompt grid.")
    points_per_batch: int | None = _setting(
        None, 1, 16384, "The most points to decode at once. Tuned to the device by default."
    )
    pred_iou_thresh: float = _setting(
        0.88, 0, 1, "Keep masks whose predicted IoU is above this; 0 keeps all."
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
    crop_n_points_downscale_factor: int = _setting(
        1, 1, 128, "Each layer of crops divides the points per side by this."
    )
    min_mask_region_area: int = _setting(
        0, 0, 10**9, "Fill holes and drop islands of fewer pixels than this."
    )

    def __post_init__(self) -> None:
        problems = []
        for setting in fields(self):
            value, limits = getattr(self, setting.name), setting.metadata
            if value is None and setting.default is None:
                continue
            whole = setting.type is not float
            kind: Any = Integral if whole else Real
            if isinstance(value, kind) and limits["low"] <= value <= limits["high"]:
                # Plain numbers, so that 1, 1.0 and numpy's name the same run.
                object.__setattr__(self, setting.name, (int if whole else float)(value))
            else:
                problems.append(
                    f"{option_name(setting.name)} must be a {'whole ' * whole}number from "
                    f"{limits['low']} to {limits['high']}, not {value!r}"
                )
        if not problems and self.points_in_layer(self.crop_n_layers) == 0:
            problems.append("--crop-n-points-downscale-factor leaves the last crops no points")
        refuse(problems, "Settings out of range")

    def points_in_layer(self, layer: int) -> int:
        """Points to a side in a layer of crops."""
        return self.points_per_side // self.crop_n_points_downscale_factor**layer

    def decisive(self) -> dict[str, float]:
        """The settings that the masks depend on."""
        return {name: value for name, value in asdict(self).items() if name != "points_per_batch"}
