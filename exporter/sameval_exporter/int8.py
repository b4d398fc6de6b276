"""The encoder's linear layers in 8 bits.

A few channels of their inputs are far larger than the rest, and would take all the range. So each
channel is centred and scaled first, by statistics of some drawn scenes, and the weights take the
inverse. Then each token gets a scale at run time, and each output channel one at export.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from sameval_exporter.layers import Affine, Layers
from sameval_models.graph import Graph, Tensor

Observations = Sequence[Mapping[str, np.ndarray]]
"""For each of some photos, the outputs of an encoder that `ObservedLayers` wrote."""


class ObservedLayers(Layers):
    """In fp32, with an output of the mean and the mean square of each linear layer's inputs."""

    def __init__(self, g: Graph) -> None:
        super().__init__(g, "cuda")  # The layout with no loops, from which outputs cannot leave.

    def linear(
        self, x: Tensor, site: str, *layers: Affine, norm: Affine | None = None
    ) -> list[Tensor]:
        g, x = self.g, self.norm(x, norm) if norm else x
        moments = [g.ReduceMean(power, axes=[0]) for power in (x, x * x)]
        g.output(site, g.Concat(*moments, axis=0), [2, layers[0].weight.shape[1]])
        return super().linear(x, site, *layers)


class Int8Layers(Layers):
    def __init__(self, g: Graph, observations: Observations) -> None:
        super().__init__(g, "cpu")
        self._observations = observations

    def linear(
        self, x: Tensor, site: str, *layers: Affine, norm: Affine | None = None
    ) -> list[Tensor]:
        g = self.g
        mean, square = np.mean([seen[site] for seen in self._observations], axis=0, dtype=float)
        deviation = np.sqrt(np.maximum(square - mean**2, 0))
        columns = np.sqrt(np.sum([np.square(layer.weight).sum(axis=0) for layer in layers], axis=0))
        # The floors are for channels that those scenes leave constant, and others may not.
        spread = np.sqrt(_floored(deviation) / _floored(columns)).astype(np.float32)
        if norm:
            x = self.norm(x, Affine(norm.weight / spread, (norm.bias - mean) / spread))
        else:
            x = (x - mean) * (1 / spread)

        step = g.Abs(x).max(1, keepdims=True) * (1 / 127) + 1e-20
        steps = step.reshape(-1)
        tokens = g.QuantizeLinear(x, steps, g.Expand(np.uint8(128), g.Shape(steps)), axis=0)
        results = []
        for weight, bias in layers:
            scaled = weight * spread
            scales = np.abs(scaled).max(axis=1) / 127 + np.float32(1e-20)
            rounded = np.rint(scaled / scales[:, None]).astype(np.int8).T
            zeros = np.zeros(len(scales), np.int8)
            product = g.MatMulIntegerToFloat(tokens, rounded, 1.0, scales, np.uint8(128), zeros)
            results.append(product * step + (weight @ mean + (0 if bias is None else bias)))
        return results


def _floored(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0.05 * values.mean() + 1e-12)
