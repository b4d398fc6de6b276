"""A model on a device: embedding a photo, and decoding prompts on the embedding."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sameval.core.geometry import Frame
from sameval.inference.cache import EmbeddingCache
from sameval.inference.session import Device, Session, Value
from sameval_models.errors import SamevalError
from sameval_models.exported import CANDIDATES, GRID, ExportedModel
from sameval_models.graph import Graph
from sameval_models.storage import digest, fingerprint

GraphName = str | Callable[[], Graph]
"""One of the export's graphs, or a function that writes a small one."""

_ONE_TO_A_CORE = ("decoder", "upscaler")
_WHOLE_GRID = np.array([GRID, GRID])


@dataclass(frozen=True)
class Embedding:
    frame: Frame
    tensors: dict[str, Value]
    """The encoder's outputs."""
    prompt_tables: dict[str, Value] = field(default_factory=dict)
    """What all prompts without a mask share, once the first has needed it."""


class Proposals(NamedTuple):
    """Some of the masks for a batch of single points."""

    numbers: np.ndarray
    """For each, three times its point's index, plus which of that point's masks it is."""
    predicted_ious: np.ndarray
    logits: Value
    places: np.ndarray
    """Where each lies in `logits`, which holds others too."""


class Model:
    """An export's graphs on a device, each loaded when first needed. `load_model` makes one."""

    def __init__(
        self,
        exported: ExportedModel,
        device: Device,
        precision: str = "fp32",
        cache: EmbeddingCache | None = None,
    ) -> None:
        self.exported, self.device, self.precision = exported, device, precision
        self.family, self.batching = exported.family, device.provider.batching
        self.cache = cache if cache and cache.limit else None
        self._sessions: dict[GraphName, Session] = {}
        self._loading = threading.Lock()
        self._threads = ThreadPoolExecutor(device.threads)

    def session(self, name: GraphName) -> Session:
        with self._loading:
            if name not in self._sessions:
                self._sessions[name] = self.load(name, self.device)
            return self._sessions[name]

    def load(self, name: GraphName, device: Device) -> Session:
        """Load the form of a graph that suits this model's own device."""
        if not isinstance(name, str):
            return Session(name().serialize(), device)
        return Session(
            self.exported.path(name, self.device.provider.name, self.precision),
            device,
            threaded=name not in _ONE_TO_A_CORE,
            one_block=name.endswith(_ONE_TO_A_CORE),
            precision=self.precision,
        )

    def map[Item, Done](
        self, work: Callable[[Item], Done], items: Iterable[Item]
    ) -> Iterable[Done]:
        """Apply `work` in order: an item to a core on the CPU, which beats splitting operators."""
        return map(work, items) if self.device.provider.is_gpu else self._threads.map(work, items)

    def embed(self, photo: np.ndarray, on_host: Sequence[str] = ()) -> Embedding:
        """Encode uint8 [height, width, 3]. The outputs named `on_host` come as numpy arrays."""
        frame = Frame((photo.shape[0], photo.shape[1]), self.family.stretches)
        names = list(dict.fromkeys([*on_host, *self.family.embedding]))

        def encode(fetch: Sequence[str]) -> dict[str, Value]:
            keep = [name for name in names if name not in fetch]
            return self.session("encoder").run({"image": frame.encoder_input(photo)}, fetch, keep)

        if not self.cache:
            return Embedding(frame, encode(on_host))
        made_by = self.exported.manifest.files, self.precision, self.device.provider.name
        key = fingerprint([made_by, frame.size, digest(photo.tobytes())])[:32]
        if (tensors := self.cache.get(key, names)) is None:
            # A later head would need these. A GPU encodes again faster than they are written.
            later = [] if self.device.provider.is_gpu else self.head_outputs()
            spare = [name for name in later if name not in names]
            tensors = encode([*names, *spare])
            self.cache.put(key, tensors, spare)
        return Embedding(frame, {name: tensors[name] for name in names})

    def head_outputs(self) -> list[str]:
        """The outputs of the encoder that a new head reads, the embedding last."""
        stages = [name for name in self.session("encoder").outputs if name.startswith("stage_")]
        return [*stages[self.family.head_stages], "embedding"]

    def grid_tables(self, embedding: Embedding, extent: tuple[int, int]) -> dict[str, Value]:
        """What `propose` needs of an image, whose logits are wanted for `extent` tokens."""
        return self._tables("context", embedding.tensors, np.array(extent))

    def propose(
        self, tables: dict[str, Value], points: np.ndarray, least_iou: float
    ) -> Iterator[Proposals]:
        """The masks, of three for each of [n, 2] points, whose predicted IoU passes."""
        state = self._decode("decoder", tables | {"points": points})
        iou = state["iou"]
        passing = passes_iou(iou, least_iou)
        good = np.flatnonzero(passing.any(axis=1))
        for first in range(0, len(good), self.batching.upscaled):
            prompts = good[first : first + self.batching.upscaled]
            found = self.session("upscaler").run(state | {"chosen": prompts}, keep=["logits"])
            places = np.flatnonzero(passing[prompts])
            numbers = prompts[places // CANDIDATES] * CANDIDATES + places % CANDIDATES
            yield Proposals(numbers, iou.ravel()[numbers], found["logits"], places)

    def prepare_prompts(self, embedding: Embedding) -> dict[str, Value]:
        """Do now what the first prompt on an image would wait for."""
        if not (tables := embedding.prompt_tables):
            tables |= self._tables("prompt_context", embedding.tensors, _WHOLE_GRID)
            for graph in ("prompt_decoder", "prompt_upscaler"):
                self.session(graph)
        return tables

    def predict(
        self, embedding: Embedding, points: np.ndarray, labels: np.ndarray, mask: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The logits [4, 256, 256] and predicted IoUs [4] for one prompt.

        The points are [n, 2], in the encoder's square, and `mask` is [256, 256] logits.
        """
        if mask is None:
            tables = self.prepare_prompts(embedding)
        else:
            inputs = embedding.tensors | {"mask": mask}
            masked = self.session("mask_embedder").run(inputs, keep=["masked"])["masked"]
            tables = self._tables("prompt_context", inputs | {"embedding": masked}, _WHOLE_GRID)
        prompt = {"points": points[None], "labels": labels[None].astype(np.int32)}
        state = self._decode("prompt_decoder", tables | prompt)
        found = self.session("prompt_upscaler").run(state | {"chosen": np.array([0])})
        return found["logits"], state["iou"][0]

    def _tables(
        self, graph: str, tensors: dict[str, Value], extent: np.ndarray
    ) -> dict[str, Value]:
        context, sized = self.session(graph), {"extent": extent}
        return context.run(tensors | sized, keep=context.outputs) | sized

    def _decode(self, graph: str, values: dict[str, Value]) -> dict[str, Value]:
        decoder = self.session(graph)
        state = decoder.run(values, keep=[name for name in decoder.outputs if name != "iou"])
        if not np.isfinite(state["iou"]).all():
            raise SamevalError(f"The model overflowed in {self.precision}: its scores are NaN.")
        return values | state


def passes_iou(predicted: np.ndarray, threshold: float) -> np.ndarray:
    """As in Meta's generator, a threshold of 0 passes even a negative prediction."""
    return predicted > threshold if threshold > 0 else np.ones_like(predicted, bool)
