"""The `demo` dataset: small synthetic scenes of objects and the shadows that they cast."""

from pathlib import Path

import cv2
import numpy as np

from sameval.data.catalog import DATASETS, DEMO
from sameval.data.photos import png_bytes
from sameval_models.catalog import home
from sameval_models.storage import locked, write_whole

HEIGHT, WIDTH, HORIZON = 240, 320, 70
_GROUNDS = [(205, 185, 145), (120, 165, 90), (175, 175, 180), (195, 140, 110)]
_PAINTS = [(215, 70, 60), (60, 110, 200), (240, 200, 70), (55, 55, 65), (235, 235, 230)]
_SEEDS = {"test": range(DATASETS[DEMO].test_size), "train": range(100, 108)}


def demo_root() -> Path:
    """Draw the scenes into the cache, unless they are there."""
    root = home() / "demo-1"  # Stored runs depend on these pixels: other scenes need a new name.
    with locked(root, wait=True):
        for split, seeds in _SEEDS.items():
            for seed in seeds:
                paths = [
                    root / split / kind / f"synthetic-{seed}.png" for kind in ("images", "masks")
                ]
                if not all(path.exists() for path in paths):
                    for path, pixels in zip(paths, draw_scene(seed), strict=True):
                        write_whole(path, png_bytes(pixels))
    return root


def draw_scene(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A photo, and the mask of its cast shadows."""
    random = np.random.RandomState(seed)  # Unlike a Generator's, its stream never changes.
    y = np.arange(HEIGHT)[:, None, None]
    sky = np.array([125, 175, 230]) + y * np.array([1.1, 0.7, 0.2])
    ground = np.array(_GROUNDS[seed % len(_GROUNDS)]) * (0.85 + 0.15 * y / HEIGHT)
    photo = np.where(y < HORIZON, sky, ground + random.normal(0, 4, (HEIGHT, WIDTH, 1)))

    objects, shadow = np.zeros((2, HEIGHT, WIDTH), np.uint8)
    count, slant = 1 + seed % 3, random.choice([-1, 1]) * random.uniform(0.5, 0.9)
    for index in range(1, count + 1):
        foot = np.array([WIDTH * index / (count + 1) - 30 * slant, random.uniform(125, 160)])
        outline = _outline(random) * random.uniform(95, 125) / count**0.4
        cv2.fillPoly(objects, [(foot + outline * (1, -1)).astype(np.int32)], index)
        cv2.fillPoly(shadow, [(foot + outline @ [[1, 0], [slant, 0.65]]).astype(np.int32)], 1)

    mask = (shadow > 0) & (objects == 0)
    photo[mask] *= (0.40, 0.43, 0.54)
    light = 0.92 - 0.12 * np.sign(slant) * np.linspace(-1, 1, WIDTH)[:, None]
    paints = np.array(_PAINTS)[random.permutation(len(_PAINTS))]
    photo = np.where(objects[..., None] > 0, paints[objects] * light, photo)
    return photo.clip(0, 255).astype(np.uint8), mask


def _outline(random: np.random.RandomState) -> np.ndarray:
    """A house, a tree or a ball, about one unit high, standing on the origin."""
    turn = np.linspace(0, 2 * np.pi, 48)
    right_sides = [
        [(0.3, 0), (0.3, 0.55), (0.4, 0.55), (0, 0.95)],
        [(0.07, 0), (0.07, 0.2), (0.38, 0.2), (0.14, 0.55), (0.27, 0.55), (0, 1)],
        0.36 * np.stack([np.sin(turn / 2), 1 - np.cos(turn / 2)], axis=1),
    ]
    right = np.array(right_sides[random.randint(len(right_sides))])
    return np.concatenate([right, right[::-1] * (-1, 1)])
