"""A small network, trained in numpy with AdamW."""

import itertools

import numpy as np

from sameval.core.batch import Progress

Layer = tuple[np.ndarray, np.ndarray]
"""A weight of [inputs, outputs], and a bias."""

HIDDEN = (96, 32)
BATCH, EPOCHS, LEAST_STEPS = 512, 8, 300
RATE, DECAY = 2e-3, 0.3
DROPOUT = 0.9
"""Of the tokens alone. With less, the network learns its images by heart."""
LEAN = 0.5
"""Added to every logit: on photos that it has not seen, the network finds too little shadow."""


def train(
    pixels: np.ndarray,
    tokens: np.ndarray,
    shadow: np.ndarray,
    random: np.random.Generator,
    progress: Progress,
) -> list[Layer]:
    """Layers from the raw features of `pixels` and `tokens` to a logit that is 0 at the best BER.

    Each argument has a row for each example.
    """

    def rows(indices: np.ndarray) -> np.ndarray:
        return np.hstack([pixels[indices], tokens[indices]], dtype=np.float32)

    sample = rows(random.integers(len(shadow), size=20_000))
    mean, spread = sample.mean(axis=0), sample.std(axis=0) + 1e-3
    share, own = np.float32(shadow.mean()), pixels.shape[1]
    sizes = [len(mean), *HIDDEN, 1]
    weights = [
        (random.normal(size=shape) / np.sqrt(shape[0])).astype(np.float32)
        for shape in itertools.pairwise(sizes)
    ]
    weights[0][:own] *= np.sqrt(len(mean) / own)
    weights[0][own:] *= 0.1
    biases = [np.zeros(size, np.float32) for size in sizes[1:]]
    moments = [(np.zeros_like(p), np.zeros_like(p)) for p in weights + biases]

    steps = max(LEAST_STEPS, EPOCHS * len(shadow) // BATCH)
    for step in range(1, steps + 1):
        batch = random.integers(len(shadow), size=BATCH)
        x = (rows(batch) - mean) / spread
        kept = random.integers(256, size=x[:, own:].shape, dtype=np.uint8) >= 256 * DROPOUT
        x[:, own:] *= kept * np.float32(1 / (1 - DROPOUT))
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

        rate = RATE * min(step / 100, 1) * (1 - step / (steps + 1))
        for value, gradient, (first, second) in zip(
            weights + biases, gradients, moments, strict=True
        ):
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient * gradient - second)
            value -= rate * (first / (np.sqrt(second) + 1e-8) + DECAY * value)
        progress("Fitting", step, steps)

    weights[0] /= spread[:, None]
    biases[0] -= mean @ weights[0]
    biases[-1] += LEAN
    return list(zip(weights, biases, strict=True))
