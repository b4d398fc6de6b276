"""A fitted head: its file, and how it finds shadows."""

import functools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from sameval.core.prediction import HEAD, Prediction
from sameval.core.rle import Rle
from sameval.data.maps import CUT_OFF
from sameval.data.pairs import Photo
from sameval.inference.session import Device, Session
from sameval.methods.head.features import TOKEN_PIXELS, describe, encode
from sameval.methods.head.network import Layer
from sameval.methods.head.smoothing import along_edges, among_alike
from sameval.methods.method import Method, Sample
from sameval_models.catalog import published_name
from sameval_models.errors import SamevalError, refuse
from sameval_models.exported import Manifest
from sameval_models.graph import Graph
from sameval_models.storage import check_format, digest, write_whole

FORMAT_VERSION = 2
_KEY = "sameval_head"


@dataclass(frozen=True)
class Origin:
    """What a head was fitted on. It is kept in the file's metadata."""

    encoder: str
    encoder_sha256: str
    outputs: list[str]
    """The outputs of the encoder that it reads: none, for a head on colour alone."""
    seed: int
    image_sha256s: list[str]
    among_alike: bool = False
    """Whether its logits are averaged among like regions, as those of version 1 are not."""


def write_head(path: Path, layers: Sequence[Layer], pixel_features: int, origin: Origin) -> None:
    """The network as an ONNX graph from `Features` to logits [height, width]."""
    g, (weight, bias) = Graph("head"), layers[0]
    pixels = g.input("pixels", ["height", "width", pixel_features])
    x = pixels @ weight[:pixel_features] + bias
    if origin.outputs:  # The first layer commutes with the resize, so it runs on the few tokens.
        tokens = g.input("tokens", ["rows", "columns", len(weight) - pixel_features])
        coarse = (tokens @ weight[pixel_features:]).transpose(2, 0, 1)
        fine = g.Resize(coarse, np.zeros(0), [1.0, TOKEN_PIXELS, TOKEN_PIXELS], mode="linear")
        x = x + g.Slice(fine.transpose(1, 2, 0), [0, 0], g.Shape(pixels, end=2))
    for weight, bias in layers[1:]:
        x = g.Relu(x) @ weight + bias
    g.output("logits", g.Squeeze(x, [2]), ["height", "width"])
    checksum = _checksum(onnx.load_from_string(g.serialize()))
    facts = {"format_version": FORMAT_VERSION, "weights_sha256": checksum, "origin": asdict(origin)}
    write_whole(path, g.serialize({_KEY: json.dumps(facts)}), durable=True)


def _checksum(model: onnx.ModelProto) -> str:
    return digest(b"".join(constant.raw_data for constant in model.graph.initializer))


@dataclass(frozen=True)
class Head(Method):
    store: ClassVar[str] = HEAD
    path: Path
    graph: bytes
    origin: Origin = field(hash=False)

    @classmethod
    def open(cls, path: Path) -> Self:
        mend = "Make one with `sameval fit`."
        try:
            graph = path.read_bytes()
            model = onnx.load_from_string(graph)
            facts = json.loads({entry.key: entry.value for entry in model.metadata_props}[_KEY])
            check_format(facts, FORMAT_VERSION, path, mend)
            if facts["weights_sha256"] != _checksum(model):
                raise ValueError("its weights have changed")
            return cls(path, graph, Origin(**facts["origin"]))
        except (OSError, DecodeError, KeyError, TypeError, ValueError) as error:
            raise SamevalError(
                f"--head: {path} is no head, or damaged ({error}). {mend}"
            ) from error

    @property
    def sha256(self) -> str:
        return digest(self.graph)

    def published_encoder(self) -> str:
        if name := published_name(self.origin.encoder_sha256):
            return name
        raise SamevalError(
            f"{self.path} was fitted on your own weights: give --model or --checkpoint."
        )

    def check_encoder(self, manifest: Manifest) -> None:
        if manifest.sha256 != (wanted := self.origin.encoder_sha256):
            raise SamevalError(
                f"{self.path} was fitted on another encoder: {self.origin.encoder} "
                f"({wanted[:8]}), not {manifest.architecture} ({manifest.sha256[:8]})."
            )

    def refuse_seen(self, photos: Iterable[Photo]) -> None:
        seen = set(self.origin.image_sha256s)
        paths = [str(photo.path) for photo in photos if photo.sha256 in seen]
        refuse(paths, f"{self.path} was fitted on these images, so it cannot be scored on them")

    def recipe(self) -> dict[str, Any]:
        return {"head_sha256": self.sha256}

    def encoder_outputs(self) -> Sequence[str]:
        return self.origin.outputs

    def predict(self, sample: Sample) -> Prediction:
        features = describe(sample.photo, encode(sample, self.origin.outputs))
        logits = _session(self.graph).run(features._asdict())["logits"]
        if self.origin.among_alike:
            logits = among_alike(logits, features)
        logits = along_edges(logits, sample.photo)
        # A sigmoid, shifted by a hair so that the usual cut-off gives the mask back.
        shift = math.log((CUT_OFF + 0.5) / (254.5 - CUT_OFF))
        soft = np.rint(127.5 + 127.5 * np.tanh((logits + shift) / 2)).astype(np.uint8)
        return Prediction([Rle.from_pixels(logits > 0)], soft=soft)


@functools.lru_cache(maxsize=1)
def _session(graph: bytes) -> Session:
    return Session(graph, Device())
