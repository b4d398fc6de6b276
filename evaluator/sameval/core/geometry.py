"""Sizes and boxes, and the map between a photo, the encoder's square and the logits."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from sameval_models.exported import IMAGE_SIDE, LOGIT_SIDE

Size = tuple[int, int]
"""(height, width)"""
Box = tuple[int, int, int, int]
"""(x0, y0, x1, y1)"""


def resized_size(height: int, width: int) -> Size:
    """The size with the same shape and a long side of 1024."""
    scale = IMAGE_SIDE / max(height, width)
    return max(1, int(height * scale + 0.5)), max(1, int(width * scale + 0.5))


def bilinear(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices and weights, both [target, 2], of PyTorch's resize without antialiasing."""
    scale = np.float32(source) / np.float32(target)
    position = np.maximum(scale * (np.arange(target) + 0.5) - 0.5, 0).astype(np.float32)
    first = np.minimum(position.astype(np.int64), source - 1)
    share = position - first
    return np.stack([first, np.minimum(first + 1, source - 1)], 1), np.stack([1 - share, share], 1)


@dataclass(frozen=True)
class Frame:
    """How a photo of `size` lies in the encoder's square: stretched over it, or in its corner."""

    size: Size
    stretched: bool

    @property
    def seen(self) -> Size:
        """The part of the square that the photo fills."""
        return (IMAGE_SIDE, IMAGE_SIDE) if self.stretched else resized_size(*self.size)

    def encoder_input(self, photo: np.ndarray) -> np.ndarray:
        """Resize as Meta does. That is Pillow's filter: OpenCV's gives other masks."""
        image, size = Image.fromarray(photo), self.seen[::-1]
        if not self.stretched:
            return np.array(image.resize(size, Image.Resampling.BILINEAR))
        planes = [
            band.convert("F").resize(size, Image.Resampling.BILINEAR) for band in image.split()
        ]
        return np.array([np.asarray(plane) for plane in planes])

    def encoder_points(self, points: np.ndarray) -> np.ndarray:
        """[..., 2] pixels of the photo, as (x, y), to pixels of the square."""
        return (points * np.divide(self.seen, self.size)[::-1]).astype(np.float32)

    def taps(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """Along one axis, the logits that each pixel is a mean of, and their weights: [pixels, n].

        SAM resizes its logits to the square, crops them, and resizes again. SAM 2 does it at once.
        """
        if self.stretched:
            return bilinear(LOGIT_SIDE, self.size[axis])
        middle, outer_weights = bilinear(self.seen[axis], self.size[axis])
        taps, inner_weights = (part[middle] for part in bilinear(LOGIT_SIDE, IMAGE_SIDE))
        return taps.reshape(-1, 4), (outer_weights[:, :, None] * inner_weights).reshape(-1, 4)

    def photo_logits(self, logits: np.ndarray) -> np.ndarray:
        """[256, 256] -> [height, width]: the map of `taps`, applied to a whole mask."""
        if not self.stretched:
            height, width = self.seen
            logits = cv2.resize(logits, (IMAGE_SIDE, IMAGE_SIDE))[:height, :width]
        return cv2.resize(logits, self.size[::-1])
