"""Masks for clicks, boxes and earlier masks, as Meta's predictors give them."""

from typing import Any

import numpy as np
import numpy.typing as npt

from sameval.core.arguments import checked
from sameval.core.options import PathName
from sameval.data.photos import as_photo
from sameval.inference.model import Embedding, Model
from sameval_models.errors import SamevalError
from sameval_models.exported import LOGIT_SIDE

MAX_POINTS = 256
_PADDING, _CORNERS = -1, [2, 3]
_STABILITY_OFFSET = 0.05


class Predictor:
    """In place of `SamPredictor` and `SAM2ImagePredictor`: `set_image`, then `predict`."""

    @checked
    def __init__(self, model: Model) -> None:
        self.model = model
        self.embedding: Embedding | None = None

    def set_image(self, image: np.ndarray | PathName, image_format: str = "RGB") -> None:
        """Encode a file, or uint8 [height, width, 3] in RGB or BGR order."""
        if image_format not in ("RGB", "BGR"):
            raise SamevalError(f"`image_format` must be RGB or BGR, not {image_format!r}.")
        self.embedding = None
        photo = as_photo(image)
        is_reversed = image_format == "BGR" and isinstance(image, np.ndarray)
        self.embedding = self.model.embed(photo[..., ::-1] if is_reversed else photo)
        self.model.prepare_prompts(self.embedding)

    def reset_image(self) -> None:
        self.embedding = None

    def predict(
        self,
        point_coords: npt.ArrayLike | None = None,
        point_labels: npt.ArrayLike | None = None,
        box: npt.ArrayLike | None = None,
        mask_input: npt.ArrayLike | None = None,
        multimask_output: bool = True,
        return_logits: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Predict three masks, or one without `multimask_output`.

        `point_coords` is [n, 2] pixels as (x, y), and `point_labels` is 1 for each point on the
        object and 0 for each off it. `box` is (x0, y0, x1, y1). `mask_input` is [1, 256, 256]
        logits from an earlier call.

        Returns the masks as bool [masks, height, width], or as logits with `return_logits`; their
        predicted IoUs [masks]; and their logits [masks, 256, 256]. Several prompts at once, as
        [prompts, n, 2] points or [prompts, 4] boxes, add a first axis to each.
        """
        if self.embedding is None:
            raise SamevalError("Call `set_image` before `predict`.")
        if (point_coords is None) != (point_labels is None):
            raise SamevalError("`point_coords` and `point_labels` go together.")
        given = [
            _prompts("point_coords", point_coords, (None, 2)),
            _prompts("point_labels", point_labels, (None,)),
            _prompts("box", box, (4,)),
            _prompts("mask_input", mask_input, (LOGIT_SIDE, LOGIT_SIDE)),
        ]
        count = max(map(len, given))
        if any(len(part) not in (1, count) for part in given):
            raise SamevalError("The points, boxes and masks are for different numbers of prompts.")
        results = []
        for index in range(count):
            points, labels, corners, mask = (part[index % len(part)] for part in given)
            logits, scores = predict_logits(
                self.model, self.embedding, points, labels, corners, mask, multimask_output
            )
            masks = np.stack([self.embedding.frame.photo_logits(one) for one in logits])
            limit = self.model.family.logit_limit
            results.append(
                (masks if return_logits else masks > 0, scores, logits.clip(-limit, limit))
            )
        masks, scores, logits = (
            results[0] if count == 1 else map(np.stack, zip(*results, strict=True))
        )
        return masks, scores, logits


def predict_logits(
    model: Model,
    embedding: Embedding,
    points: np.ndarray | None = None,
    labels: np.ndarray | None = None,
    box: np.ndarray | None = None,
    mask: np.ndarray | None = None,
    multimask: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The logits [3 or 1, 256, 256] and predicted IoUs for one prompt, in the photo's pixels."""
    coordinates: list[Any] = [] if box is None else [*box.reshape(2, 2)]
    kinds: list[Any] = [] if box is None else [*_CORNERS]
    if points is not None and labels is not None:
        if len(points) != len(labels) or not np.isin(labels, [_PADDING, 0, 1, *_CORNERS]).all():
            raise SamevalError("`point_labels` must hold a 1 or a 0 for each point.")
        if len(points) > MAX_POINTS:
            raise SamevalError(f"A prompt may have {MAX_POINTS} points at most, not {len(points)}.")
        coordinates, kinds = [*coordinates, *points], [*kinds, *labels]
    if model.family.pads_boxes if box is not None else points is not None:
        coordinates, kinds = [*coordinates, (0, 0)], [*kinds, _PADDING]
    placed = embedding.frame.encoder_points(np.reshape(coordinates, (-1, 2)))
    logits, ious = model.predict(embedding, placed, np.array(kinds), mask)
    if multimask:
        return logits[1:], ious[1:]
    least = model.family.fallback_stability
    index = 1 + int(ious[1:].argmax()) if least and _stability(logits[0]) < least else 0
    return logits[[index]], ious[[index]]


def _stability(logits: np.ndarray) -> float:
    loose = np.count_nonzero(logits > -_STABILITY_OFFSET)
    return float(np.count_nonzero(logits > _STABILITY_OFFSET) / loose) if loose else 1.0


def _prompts(name: str, value: npt.ArrayLike | None, shape: tuple[int | None, ...]) -> list[Any]:
    """An argument as a list with an array of `shape` for each prompt, or as [None]."""
    if value is None:
        return [None]
    try:
        array = np.asarray(value, np.float32)
    except TypeError, ValueError:
        array = np.zeros(0, np.float32)
    own = array.shape[-len(shape) :]
    fits = len(own) == len(shape) and all(a in (b, None) for a, b in zip(shape, own, strict=True))
    if not (fits and array.size and np.isfinite(array).all()):
        wanted = ", ".join(str(side or "n") for side in shape)
        raise SamevalError(f"`{name}` must be finite numbers of shape [{wanted}].")
    return list(array.reshape(-1, *own))
