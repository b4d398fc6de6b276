"""How the families of models differ once they are exported."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    name: str
    stretches: bool
    """Whether a photo is stretched to a square as floats, or scaled as bytes and padded."""
    embedding: tuple[str, ...]
    """The outputs of the encoder that the decoder reads."""
    head_stages: slice
    """The encoder's stages that a head reads too. They keep more of the lighting."""
    pred_iou_thresh: float
    """The default of Meta's generator."""
    pads_boxes: bool
    """Whether a prompt with a box ends in a padding token, as one of points alone always does."""
    fallback_stability: float | None
    """A lone mask that is less stable than this gives way to the best of the other three."""
    logit_limit: float
    """The low-resolution logits that a predictor returns are clamped to this."""
    has_int8: bool
    """Only if it keeps 90% of fp32's masks at an IoU of 0.9."""


SAM1 = Family(
    "sam1",
    stretches=False,
    embedding=("embedding",),
    head_stages=slice(-2, -1),
    pred_iou_thresh=0.88,
    pads_boxes=False,
    fallback_stability=None,
    logit_limit=float("inf"),
    has_int8=True,
)
SAM2 = Family(
    "sam2",
    stretches=True,
    embedding=("embedding", "fine_1", "fine_0"),
    head_stages=slice(2, 4),
    pred_iou_thresh=0.8,
    pads_boxes=True,
    fallback_stability=0.98,
    logit_limit=32,
    has_int8=False,
)
FAMILIES = {family.name: family for family in (SAM1, SAM2)}
