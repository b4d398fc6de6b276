"""The one module that talks to ONNX Runtime."""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import psutil

from sameval_models.errors import SamevalError
from sameval_models.graph import Graph

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
CUDA_HELP = "Install an NVIDIA driver and sameval's `cuda` extra; `sameval doctor` says more."

SLOW_CPU_FUSIONS = ["SkipLayerNormFusion", "BiasGeluFusion"]
"""Each is several times slower than its parts."""

Value = Any
"""A numpy array, or a tensor that stays on the device."""

ort.set_default_logger_severity(4)  # Failures come as exceptions, which carry the same text.
# One host arena for all sessions, so that logits reuse the memory that the encoder is done with.
ort.create_and_register_allocator(
    ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT),
    None,
)


@dataclass(frozen=True)
class Device:
    """The CPU, or with `index` a CUDA GPU, and the host threads that may serve it."""

    index: int | None
    threads: int

    @property
    def is_cuda(self) -> bool:
        return self.index is not None

    @property
    def place(self) -> tuple[str, int]:
        return ("cpu", 0) if self.index is None else ("cuda", self.index)

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.is_cuda else "cpu"

    def put(self, array: np.ndarray) -> Value:
        """Copy an array to the device once, for many runs."""
        return ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), *self.place)


def available_threads() -> int:
    """One thread for each physical core that this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)


def choose_device(name: str = "auto", threads: int | None = None) -> Device:
    """Resolve `auto`, `cpu` or `cuda[:N]`. Only `auto` may settle for the CPU."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d{1,3}))?", name)
    if not match:
        raise SamevalError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    index, threads = int(match[1] or 0), threads or available_threads()
    if name == "cpu" or (name == "auto" and cuda_problem(index)):
        return Device(None, threads)
    if problem := cuda_problem(index):
        raise SamevalError(f"--device {name}: CUDA cannot load. {problem}\n{CUDA_HELP}")
    return Device(index, threads)


def providers() -> list[str]:
    """The providers that this build has, whether or not they load."""
    return ort.get_available_providers()


@functools.cache
def cuda_problem(index: int) -> str | None:
    """Why this GPU cannot run a graph, or None if it can."""
    if CUDA not in providers():
        return "This build of ONNX Runtime has no CUDA provider."
    g = Graph("probe")
    g.output("y", g.input("x", [2, 2]) @ np.eye(2), [2, 2])
    said = io.StringIO()  # ONNX Runtime prints which libraries it misses.
    try:
        with contextlib.redirect_stdout(said):
            ort.preload_dlls()
            Session(g.serialize(), Device(index, 1)).run({"x": np.eye(2, dtype=np.float32)})
    except SamevalError as error:
        return "\n".join([str(error), *said.getvalue().splitlines()[:3]])
    return None


class Session:
    """A loaded graph, which several threads may run at once.

    With `alone` it has all of the device's threads; without, each call keeps to its own thread.
    With `planned`, a call takes its memory as one block, which stays in the cache from call to
    call. That suits small graphs: for the encoder it holds much more than freeing as it goes.
    """

    def __init__(
        self,
        graph: Path | bytes,
        device: Device,
        *,
        alone: bool = False,
        planned: bool = False,
        tf32: bool = False,
    ) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = device.threads if alone else 1
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = options.enable_mem_reuse = planned
        cuda = {
            "device_id": device.index,
            "use_tf32": int(tf32),
            "arena_extend_strategy": "kSameAsRequested",
        }
        try:
            self._session = ort.InferenceSession(
                graph,
                options,
                providers=[(CUDA, cuda)] if device.is_cuda else [CPU],
                disabled_optimizers=[] if device.is_cuda else SLOW_CPU_FUSIONS,
                enable_fallback=0,
            )
        except Exception as error:  # Its exceptions share no narrower base.
            raise SamevalError(f"ONNX Runtime cannot load a graph on {device}: {error}") from error
        if device.is_cuda and CUDA not in self._session.get_providers():
            raise SamevalError("ONNX Runtime could not start its CUDA provider.")
        self._device = device
        self.inputs = [value.name for value in self._session.get_inputs()]
        self.outputs = [value.name for value in self._session.get_outputs()]

    def run(
        self,
        values: Mapping[str, Value],
        fetch: Iterable[str] | None = None,
        keep: Iterable[str] = (),
    ) -> dict[str, Value]:
        """Run on the inputs that `values` holds, among others.

        Outputs in `fetch` (by default all that are not kept) come back as numpy arrays, and
        those in `keep` stay on the device.
        """
        keep = list(keep)
        fetch = [name for name in self.outputs if name not in keep] if fetch is None else [*fetch]
        binding = self._session.io_binding()
        try:
            for name in self.inputs:
                if isinstance(values[name], np.ndarray):
                    binding.bind_cpu_input(name, values[name])
                else:
                    binding.bind_ortvalue_input(name, values[name])
            for name in fetch:
                binding.bind_output(name, "cpu")
            for name in keep:
                binding.bind_output(name, *self._device.place)
            self._session.run_with_iobinding(binding)
        except RuntimeError as error:
            raise SamevalError(f"ONNX Runtime failed on {self._device}: {error}") from error
        binding.clear_binding_inputs()  # The outputs keep the binding, and so all it holds, alive.
        results = dict(zip(fetch + keep, binding.get_outputs(), strict=True))
        return results | {name: results[name].numpy().copy() for name in fetch}
