"""Turns a checkpoint of SAM or SAM 2 into ONNX graphs, with no PyTorch."""

from sameval_exporter.folder import DownloadError, export

__all__ = ["DownloadError", "export"]
