"""What `sameval doctor` says."""

import time

from sameval.commands.models import cached_exports
from sameval.core.machine import RUNTIME_WHEELS, available_threads, gpus, processor, versions
from sameval.core.options import Compute, Data
from sameval.data.catalog import DATASETS, DEMO
from sameval.data.datasets import data_root, find_datasets
from sameval.inference.cache import EmbeddingCache
from sameval_models.catalog import home
from sameval_models.errors import SamevalError

_REINSTALL = (
    "Run `pip uninstall -y onnxruntime onnxruntime-gpu`, then install sameval again, "
    "which brings the right one."
)


def diagnose(data: Data) -> dict[str, str]:
    installed, cache = versions(), EmbeddingCache()
    findings = {
        "Versions": ", ".join(f"{name} {version}" for name, version in installed.items()),
        "Processor": processor(),
        "NVIDIA GPUs": "\n".join(gpus()) or "none found by nvidia-smi",
    }
    if all(wheel in installed for wheel in RUNTIME_WHEELS):
        findings["Clash"] = f"{' and '.join(RUNTIME_WHEELS)} overwrite each other.\n{_REINSTALL}"
    findings |= _devices()
    exported = ", ".join(cached_exports()) or "none"
    findings["Models"] = f"{home()} (SAMEVAL_HOME moves it)\nexported: {exported}"
    findings["Embeddings"] = (
        f"{cache.size() / 1e9:.2f} GB in {cache.folder}\n"
        f"the cache holds {cache.limit / 1e9:g} GB at most (SAMEVAL_CACHE_GB sets that)"
    )
    found = [f"{name}: {_look_for(name, data)}" for name in DATASETS if name != DEMO]
    findings["Data"] = "\n".join([f"{data_root(data)} (--root or SAMEVAL_DATA moves it)", *found])
    return findings


def verify(compute: Compute) -> dict[str, str]:
    """Repeat the check of a GPU against the CPU. DeviceError if it fails."""
    from sameval.inference.model import Model
    from sameval.work.loading import find_model, usable_devices
    from sameval.work.selfcheck import TOLERANCES, check

    precision = compute.precision
    device = usable_devices(compute.one_device(), precision, available_threads())[0]
    if not device.provider.is_gpu:
        return {"Check": "The device is the CPU, which is what a GPU is checked against."}
    exported = find_model(compute.one_model(), compute.checkpoint, precision)
    start = time.perf_counter()
    agreements = check(Model(exported, device, precision))
    lines = [
        f"{name:<16} differs by {found.difference:.1e}; {found.device_seconds:.2f} s there, "
        f"{found.cpu_seconds:.2f} s on the CPU"
        for name, found in agreements.items()
    ]
    return {
        "Checked": f"{exported.manifest.source} in {precision} on {device}\n"
        + device.provider.describe(device.index),
        "Agreement": "\n".join(lines),
        "Verdict": f"passed in {time.perf_counter() - start:.0f} s, with every graph within "
        f"{TOLERANCES[precision]:g} of the CPU",
    }


def _devices() -> dict[str, str]:
    try:
        import onnxruntime

        from sameval.inference.providers import PROVIDERS
        from sameval.inference.session import Device
        from sameval.work.loading import check_loads
    except (ImportError, AttributeError) as error:  # As when one of two wheels is removed.
        return {"ONNX Runtime": f"does not import ({error}).\n{_REINSTALL}"}
    findings = {"Providers": f"built in: {', '.join(onnxruntime.get_available_providers())}"}
    usable = []
    for provider in PROVIDERS.values():
        try:
            device = check_loads(Device(provider))
            usable += [device] if provider.has_hardware() else []
            finding = f"loads: {provider.describe(0)}"
        except SamevalError as error:
            finding = str(error)
        if provider.is_gpu:
            findings[provider.title] = finding
    findings["Device"] = f"--device auto would use {usable[0]}, with {available_threads()} threads"
    return findings


def _look_for(name: str, data: Data) -> str:
    try:
        (found,) = find_datasets(Data(name, data.root))
    except SamevalError as error:
        return str(error).splitlines()[0]
    folder = next(iter(found.parts.values())).photos.folder.parent
    return f"{len(found.names)} test images of {found.title}, in {folder}"
