"""A two-layer network, trained in numpy with AdamW."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Layer = tuple[np.ndarray, np.ndarray]
"""A weight of [inputs, outputs], and a bias."""


@dataclass(frozen=True)
class Training:
    hidden: tuple[int, ...] = (96, 32)
    steps: int = 2000
    batch: int = 512
    rate: float = 2e-3
    decay: float = 0.3
    dropout: float = 0.5


def train(
    pixels: np.ndarray,
    tokens: np.ndarray,
    shadow: np.ndarray,
    random: np.random.Generator,
    on_step: Callable[[int], None],
    training: Training,
) -> list[Layer]:
    """Layers from the raw features of `pixels` and `tokens` to a logit that is 0 at the best BER.

    Each argument has a row for each example. Dropout applies to the tokens alone.
    """
    def rows(indices: np.ndarray) -> np.ndarray:
        return np.hstack([pixels[indices], tokens[indices]], dtype=np.float32)

    sample = rows(random.integers(len(shadow), size=20_000))
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    share, own = np.float32(shadow.mean()), pixels.shape[1]
    sizes = [len(mean), *training.hidden, 1]
    weights = [
        (random.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)
        for shape in itertools.pairwise(sizes)
    ]
    weights[0][:own] *= np.sqrt(len(mean) / own)
    weights[0][own:] *= 0.1
    biases = [np.zeros(size, np.float32) for size in sizes[1:]]
    moments = [(np.zeros_like(p), np.zeros_like(p)) for p in weights + biases]

    for step in range(1, training.steps + 1):
        batch = random.integers(len(shadow), size=training.batch)
        x = (rows(batch) - mean) / spread
        kept = random.integers(256, size=x[:, own:].shape, dtype=np.uint8) >= 256 * training.dropout
        x[:, own:] *= kept * np.float32(1 / (1 - training.dropout))
        inputs = [x]
        for weight, bias in zip(weights[:-1], biases, strict=False):
            inputs.append(np.maximum(inputs[-1] @ weight + bias, 0))
        chance = 0.5 + 0.5 * np.tanh((inputs[-1] @ weights[-1] + biases[-1]) / 2)

        # Cross-entropy in which shadow and the rest weigh the same, as they do in the BER.
        y = shadow[batch, None].astype(np.float32)
        error = (y * (chance - 1) / share + (1 - y) * chance / (1 - share)) / len(y)
        errors = [error]
        for weight, hidden in zip(weights[:0:-1], inputs[:0:-1], strict=True):
            errors.insert(0, errors[0] @ weight.T * (hidden > 0))
        gradients = [x.T @ e for x, e in zip(inputs, errors, strict=True)]
        gradients += [e.sum(axis=0) for e in errors]

        rate = training.rate * min(step / 100, 1) * (1 - step / (training.steps + 1))
        for value, gradient, (first, second) in zip(weights + biases, gradients, moments, strict=True):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            value -= rate * (first / (np.sqrt(second) + 1e-8) + training.decay * value)
        on_step(step)

    weights[0] /= spread[:, None]
    biases[0] -= mean @ weights[0]
    return list(zip(weights, biases, strict=True))
