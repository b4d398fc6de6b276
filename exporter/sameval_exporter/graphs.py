"""Writing every graph of an export."""

import os
from collections.abc import Callable
from pathlib import Path

from sameval_exporter.architecture import Architecture
from sameval_exporter.decoding import prompts
from sameval_exporter.decoding.decoder import write_decoder
from sameval_exporter.decoding.upscaler import write_upscaler
from sameval_exporter.int8 import Int8Layers, Observations, ObservedLayers
from sameval_exporter.layers import Layers
from sameval_exporter.weights import Weights
from sameval_models.exported import GRAPH_FILES, INT8_ENCODER, WEIGHTS, GraphFile
from sameval_models.families import Family
from sameval_models.graph import Graph, WeightFile
from sameval_models.storage import write_whole

Observer = Callable[[Path, Family], Observations]
"""Runs the encoder in that file on some photos. The exporter itself runs no graph."""

_GRID_MASKS, _ALL_MASKS = (1, 2, 3), (0, 1, 2, 3)
CPU_TILES = 16
"""A CPU decodes the image's tokens in this many tiles, each of which stays in a core's cache."""


def write_graphs(
    folder: Path, architecture: Architecture, weights: Weights, observe: Observer | None
) -> list[str]:
    """Write the graphs and their weights, and return the files' names. `observe` adds int8."""
    with (folder / WEIGHTS).open("wb") as file:
        stored = WeightFile(file)
        graphs = {f: Graph(f.graph, stored, half=f.precision == "fp16") for f in GRAPH_FILES}
        _write_all(graphs, architecture, weights)
        if observe:
            observed, path = Graph("observed", stored), folder / ".observed.onnx"
            architecture.write_encoder(ObservedLayers(observed), weights)
            file.flush()
            write_whole(path, observed.serialize())
            g = graphs[INT8_ENCODER] = Graph("encoder", stored)
            architecture.write_encoder(Int8Layers(g, observe(path, architecture.family)), weights)
            path.unlink()
        file.flush()
        os.fsync(file.fileno())
    for graph_file, graph in graphs.items():
        write_whole(folder / graph_file.name, graph.serialize(), durable=True)
    return [*(graph_file.name for graph_file in graphs), WEIGHTS]


def _write_all(
    graphs: dict[GraphFile, Graph], architecture: Architecture, weights: Weights
) -> None:
    prompt_encoder = weights / "prompt_encoder"
    for file, g in graphs.items():
        tiles = CPU_TILES if file.layout == "cpu" else 1
        match file.graph:
            case "encoder":
                architecture.write_encoder(Layers(g, file.layout or "cuda"), weights)
            case "decoder":  # Each decoder writes its context graph as it goes.
                context = graphs[file._replace(graph="context")]
                points = prompts.single_points(g, prompt_encoder)
                write_decoder(context, points, weights, _GRID_MASKS, tiles)
            case "prompt_decoder":
                context = graphs[file._replace(graph="prompt_context")]
                points = prompts.labelled_points(g, prompt_encoder)
                write_decoder(context, points, weights, _ALL_MASKS, tiles)
            case "upscaler":
                write_upscaler(g, weights, len(_GRID_MASKS), tiles)
            case "prompt_upscaler":
                write_upscaler(g, weights, len(_ALL_MASKS), tiles)
            case "mask_embedder":
                prompts.write_mask_embedder(g, weights)
