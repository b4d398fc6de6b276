"""A graph that is loaded on a device."""

import contextlib
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from sameval.inference.providers import CPU, CUDA, Provider
from sameval_models.errors import SamevalError

BAD_FUSIONS = ["SkipLayerNormFusion", "BiasGeluFusion"]
"""Each is slower than its parts."""

Value = Any
"""A numpy array, or a tensor that stays on the device."""

_on_gpu = threading.RLock()
"""A process makes one call to a GPU at a time, and each ends with the GPU idle. Sessions share
their memory, and ONNX Runtime does not order one call's copies and kernels against another's."""


class DeviceError(SamevalError):
    """A device cannot load a graph, fails on it, or gets it wrong."""


@dataclass(frozen=True)
class Device:
    provider: Provider = CPU
    index: int = 0
    threads: int = 1
    """The host's threads that may serve it."""

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.provider is CUDA else self.provider.name


def to_host(value: Value) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else value.numpy()


class Session:
    """Several threads may run it at once.

    With `threaded`, a call has all of the device's threads; without, it keeps to its own.
    With `one_block`, a call on the CPU takes its memory at once, so that it stays in the cache from
    call to call. That suits small graphs: for the encoder it is much more than freeing as it goes.
    """

    def __init__(
        self,
        graph: Path | bytes,
        device: Device,
        *,
        threaded: bool = False,
        one_block: bool = False,
        precision: str = "fp32",
    ) -> None:
        provider = device.provider
        self._device = device
        self._turn = _on_gpu if provider.is_gpu else contextlib.nullcontext()
        options = ort.SessionOptions()
        options.intra_op_num_threads = device.threads if threaded and not provider.is_gpu else 1
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = options.enable_mem_reuse = one_block and not provider.is_gpu
        try:
            with self._turn:
                self._session = ort.InferenceSession(
                    graph,
                    options,
                    providers=provider.attach(options, device.index, precision),
                    disabled_optimizers=BAD_FUSIONS,
                    enable_fallback=0,
                )
        except Exception as error:  # Its exceptions share no narrower base.
            raise DeviceError(f"{provider.title} cannot load a graph. {error}") from error
        if provider.runtime_name not in self._session.get_providers():
            raise DeviceError(f"{provider.title} cannot load: ONNX Runtime did not start it.")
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
        with self._turn:
            binding = self._session.io_binding()
            try:
                for name in self.inputs:
                    if isinstance(values[name], np.ndarray):
                        binding.bind_cpu_input(name, np.ascontiguousarray(values[name]))
                    else:
                        binding.bind_ortvalue_input(name, values[name])
                for name in fetch:
                    binding.bind_output(name, "cpu")
                for name in keep:
                    binding.bind_output(name, self._device.provider.name, self._device.index)
                binding.synchronize_inputs()  # They were copied on a stream other than the run's.
                self._session.run_with_iobinding(binding)
            except RuntimeError as error:
                raise DeviceError(f"ONNX Runtime failed on {self._device}: {error}") from error
            binding.clear_binding_inputs()  # The outputs keep the binding, and all it holds, alive.
            results = dict(zip(fetch + keep, binding.get_outputs(), strict=True))
        return results | {name: results[name].numpy().copy() for name in fetch}
