"""What this machine is, and what is installed on it."""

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
    for name in ["sameval", *RUNTIME_WHEELS, "numpy", "pillow"]:
        for package in metadata.distributions(name=name):
            found[name] = package.version
    return found


def processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def gpus() -> list[str]:
    """Each NVIDIA GPU's name, driver, and memory in use by any process."""
    if not which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version,memory.used", "--format=csv,noheader"]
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
