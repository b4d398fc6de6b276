"""What `sameval doctor` and `sameval models` say."""

from sameval.data.catalog import DATASETS, DEMO
from sameval.data.datasets import data_root, find_datasets
from sameval.data.folders import subfolders
from sameval.machine import RUNTIME_WHEELS, gpus, processor, versions
from sameval.options import Data
from sameval.tables import Line, Table
from sameval_models.catalog import CATALOG, DEFAULT_MODEL, cached_model, home
from sameval_models.errors import SamevalError
from sameval_models.exported import MANIFEST, ExportedModel

_REINSTALL = (
    "Run `pip uninstall -y onnxruntime onnxruntime-gpu`, then install sameval again, "
    "which brings the right one."
)


def _exports() -> dict[str, ExportedModel]:
    cache = cached_model("")
    folders = subfolders(cache) if cache.is_dir() else []
    return {f.name: ExportedModel.open(f) for f in folders if (f / MANIFEST).exists()}


def models_table() -> Table:
    exports = _exports()
    lines = [
        Line([name, entry.repository, entry.megabytes, "yes" if exports.pop(name, None) else "no"])
        for name, entry in CATALOG.items()
    ]
    lines += [Line([name, model.manifest.source, None, "yes"]) for name, model in exports.items()]
    remarks = [f"Exports are kept in {cached_model('')}. The default is {DEFAULT_MODEL}."]
    return Table("models", "Models", ["Name", "Source", "Download, MB", "Exported"], lines, remarks)


def diagnose(data: Data) -> dict[str, str]:
    installed = versions()
    findings = {
        "Versions": ", ".join(f"{name} {version}" for name, version in installed.items()),
        "Processor": processor(),
        "NVIDIA GPUs": "\n".join(gpus()) or "none found by nvidia-smi",
    }
    if all(wheel in installed for wheel in RUNTIME_WHEELS):
        findings["Clash"] = f"{' and '.join(RUNTIME_WHEELS)} overwrite each other.\n{_REINSTALL}"
    findings |= _runtime()
    findings["Models"] = (
        f"{home()} (SAMEVAL_HOME moves it)\nexported: {', '.join(_exports()) or 'none'}"
    )
    found = [f"{name}: {_look_for(name, data)}" for name in DATASETS if name != DEMO]
    findings["Data"] = "\n".join([f"{data_root(data)} (--root or SAMEVAL_DATA moves it)", *found])
    return findings


def _runtime() -> dict[str, str]:
    try:
        from sameval.inference import runtime
    except (
        ImportError,
        AttributeError,
    ) as error:  # What is left when one of two wheels is removed.
        return {"ONNX Runtime": f"does not import ({error}).\n{_REINSTALL}"}
    problem, device = runtime.cuda_problem(0), runtime.choose_device()
    advice = (
        "To use a GPU: check that `nvidia-smi` lists it, with a driver new enough for the CUDA\n"
        "version of onnxruntime-gpu. Then install sameval's `cuda` extra, for CUDA and cuDNN."
    )
    return {
        "Providers": f"built in: {', '.join(runtime.providers())}\n"
        f"loading: {runtime.CPU if problem else f'{runtime.CUDA}, {runtime.CPU}'}",
        "CUDA": f"does not load. {problem}\n{advice}" if problem else "loads",
        "Device": f"--device auto would use {device}, with {device.threads} threads",
    }


def _look_for(name: str, data: Data) -> str:
    try:
        return f"{len(find_datasets(Data(name, data.root))[0].names)} test images"
    except SamevalError as error:
        return str(error).splitlines()[0]
