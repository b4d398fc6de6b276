"""The kinds of device that graphs run on. Adding one takes an entry in PROVIDERS."""

import contextlib
import ctypes
import functools
import io
import platform
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import psutil

from sameval.core.machine import gpus, has_nvidia_card, processor
from sameval_models.errors import SamevalError
from sameval_models.exported import Layout
from sameval_models.graph import Graph

ort.set_default_logger_severity(4)  # Failures come as exceptions, which carry the same text.


@dataclass(frozen=True)
class Batching:
    """How work is cut up: small pieces stay in a core's cache, and large ones fill a GPU."""

    points: int
    """Prompts in one call of the decoder."""
    upscaled: int
    """Prompts in one call of the upscaler."""
    measured: int
    """Candidates measured ahead of the NMS that may make them needless."""
    pixels: int
    """Pixels resized in one call."""
    images: int
    """Images in flight, so that reading and filtering one overlaps with a GPU's work."""


@dataclass(frozen=True)
class Provider:
    name: Layout
    title: str
    runtime_name: str
    precisions: tuple[str, ...]
    batching: Batching
    attach: Callable[[ort.SessionOptions, int, str], list[Any] | None]
    """Set up a session's options for device N, at a precision. Returns its `providers`."""
    describe: Callable[[int], str]
    """Device N and its driver."""
    has_hardware: Callable[[], bool]
    """Whether `auto` should try it."""
    advice: str = ""
    """What to do if it does not load."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def is_gpu(self) -> bool:
        return self.name != "cpu"


def _named(name: str) -> Provider:
    return PROVIDERS[name]


def _share_arena(runtime_name: str, memory: str, index: int) -> None:
    """One arena for all sessions, so that logits reuse the memory that the encoder is done with."""
    place = ort.OrtMemoryInfo(
        memory, ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, index, ort.OrtMemType.DEFAULT
    )
    growth = ort.OrtArenaCfg({"max_power_of_two_extend_bytes": 2**29})
    ort.create_and_register_allocator_v2(runtime_name, place, {}, growth)


_share_arena("CPUExecutionProvider", "Cpu", 0)


@functools.cache
def _signed_bytes_saturate() -> bool:
    """On x86 without VNNI, ONNX Runtime's product of unsigned by signed bytes clips its sums."""
    g = Graph("bytes")
    x, weights = g.input("x", [16, 64], np.uint8), np.full((64, 64), 127, np.int8)
    g.output("y", g.MatMulIntegerToFloat(x, weights, 1.0, 1.0), [16, 64])
    session = ort.InferenceSession(g.serialize(), providers=[CPU.runtime_name])
    (product,) = session.run(None, {"x": np.full((16, 64), 255, np.uint8)})
    return bool((product != 64 * 255 * 127).any())


def _attach_cpu(options: ort.SessionOptions, index: int, precision: str) -> list[Any]:
    if precision == "int8" and _signed_bytes_saturate():
        # This loads the weights as unsigned, which is right on any CPU but half as fast.
        options.add_session_config_entry("session.x64quantprecision", "1")
    return [CPU.runtime_name]


@functools.cache
def _start_cuda(index: int) -> None:
    """Every process must load NVIDIA's libraries from their wheels before its first session."""
    if CUDA.runtime_name not in ort.get_available_providers():
        raise SamevalError("This build of ONNX Runtime has no CUDA provider.")
    said = io.StringIO()  # It prints which libraries it misses.
    with contextlib.redirect_stdout(said):
        ort.preload_dlls()
    if missing := [line for line in said.getvalue().splitlines() if line.startswith("Failed")]:
        raise SamevalError("\n".join(missing[:3]))
    ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    _share_arena(CUDA.runtime_name, "Cuda", index)


def _attach_cuda(options: ort.SessionOptions, index: int, precision: str) -> list[Any]:
    _start_cuda(index)
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    tf32 = int(precision == "fp16")
    settings = {"device_id": index, "use_tf32": tf32, "cudnn_conv_algo_search": "HEURISTIC"}
    return [(CUDA.runtime_name, settings)]


def _describe_cuda(index: int) -> str:
    # CUDA_VISIBLE_DEVICES renumbers the cards, so every kind in the machine is named.
    cards = "; ".join(dict.fromkeys(gpus("name,driver_version")))
    return f"{cards}; {_loaded_libraries('libcublas.', 'libcudnn.')}"


@functools.cache
def _webgpu_adapters() -> list[Any]:
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        return []
    ort.register_execution_provider_library("webgpu", plugin.get_library_path())
    return [device for device in ort.get_ep_devices() if device.ep_name == WEBGPU.runtime_name]


def _attach_webgpu(options: ort.SessionOptions, index: int, precision: str) -> None:
    if not _webgpu_adapters():
        raise SamevalError("It finds no adapter.")
    settings = {
        "enableInt64": "1",  # Or a tensor goes to the host to be sliced or gathered from.
        "enableRobustness": "1",  # Plug-in 0.6.0's Transpose reads past the end of its input.
        # When plug-in 0.5.0 reuses buffers, some tensors come out as zeros, with no error.
        "storageBufferCacheMode": "disabled",
    }
    options.add_provider_for_devices(_webgpu_adapters()[:1], settings)


def _describe_webgpu(index: int) -> str:
    device = _webgpu_adapters()[0].device
    drivers = _loaded_libraries("libvulkan_", "nvidia-gl", "amdvlk", "nvwgf", "amdxc", "igd12")
    return f"{device.type.name} of {device.vendor} ({device.device_id:#x}); {drivers}"


def _webgpu_has_hardware() -> bool:
    return any(a.device.type == ort.OrtHardwareDeviceType.GPU for a in _webgpu_adapters())


def _loaded_libraries(*names: str) -> str:
    """The drivers in use, with their sizes, which tell versions apart. macOS's are its own."""
    maps: list[Any] = getattr(psutil.Process(), "memory_maps", list)()
    found = sorted(Path(m.path) for m in maps if any(name in m.path for name in names))
    return ", ".join(f"{p.name} ({p.stat().st_size} bytes)" for p in found) or platform.platform()


CUDA = Provider(
    "cuda",
    "CUDA",
    "CUDAExecutionProvider",
    ("fp32", "fp16"),
    Batching(points=128, upscaled=64, measured=1024, pixels=2**25, images=2),
    _attach_cuda,
    _describe_cuda,
    has_nvidia_card,
    'Run `pip install ".[cuda]"` in the clone of sameval, and check that `nvidia-smi` shows driver '
    '580 or newer. For drivers from 525, run `pip install "onnxruntime-gpu[cuda,cudnn]<1.27"`.',
)
WEBGPU = Provider(
    "webgpu",
    "WebGPU",
    "WebGpuExecutionProvider",
    ("fp32",),
    # One image at a time: a second thread would free buffers during the first one's calls.
    Batching(points=16, upscaled=8, measured=512, pixels=2**23, images=1),
    _attach_webgpu,
    _describe_webgpu,
    _webgpu_has_hardware,
    'Run `pip install ".[webgpu]"` in the clone of sameval. Linux also needs a Vulkan driver and '
    "its loader, libvulkan.so.1.",
)
CPU = Provider(
    "cpu",
    "The CPU",
    "CPUExecutionProvider",
    ("fp32", "fp16", "int8"),
    Batching(points=8, upscaled=1, measured=32, pixels=2**21, images=1),
    _attach_cpu,
    lambda index: processor(),
    lambda: True,
)
PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (CUDA, WEBGPU, CPU)}
"""In the order that `auto` tries them."""
