"""Turns a SAM checkpoint into ONNX graphs, with no PyTorch."""

from sameval_exporter.folder import export

__all__ = ["export"]
