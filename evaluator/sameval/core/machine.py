"""What this machine is, and what is installed on it."""

import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from shutil import which

RUNTIME_WHEELS = ["onnxruntime-gpu", "onnxruntime"]


def versions() -> dict[str, str]:
    """Those of the packages that results depend on."""
    found = {"python": platform.python_version()}
    for name in ["sameval", *RUNTIME_WHEELS, "onnxruntime-ep-webgpu", "numpy", "pillow"]:
        for package in metadata.distributions(name=name):
            found[name] = package.version
    return found


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def available_threads() -> int:
    """One thread for each physical core that this process may use."""
    import psutil

    allowed = os.process_cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


def has_nvidia_card() -> bool:
    """Whether there is one, even if its driver is missing."""
    devices = Path("/sys/bus/pci/devices").glob("*")
    kinds = [((d / "vendor").read_text().strip(), (d / "class").read_text()[:4]) for d in devices]
    return ("0x10de", "0x03") in kinds or bool(gpus("name"))


def gpus(facts: str = "name,driver_version,memory.used") -> list[str]:
    """What nvidia-smi says of each NVIDIA GPU. Memory is that in use by any process."""
    if not which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={facts}", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.splitlines() if answer.returncode == 0 else []


def peak_memory_mb() -> int:
    """The most host memory that this process has held."""
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset // 10**6
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit // 10**6
