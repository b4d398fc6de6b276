"""What `sameval models` says."""

from sameval.core.table import Line, Table
from sameval.data.folders import subfolders
from sameval_models.catalog import CATALOG, DEFAULT_MODEL, cached_model
from sameval_models.errors import SamevalError
from sameval_models.exported import INT8_ENCODER, ExportedModel


def cached_exports() -> dict[str, ExportedModel]:
    cache, exports = cached_model(""), {}
    for folder in subfolders(cache) if cache.is_dir() else []:
        try:
            exports[folder.name] = ExportedModel.open(folder)
        except SamevalError:  # It is unfinished or damaged, and is exported again when needed.
            continue
    return exports


def models_table() -> Table:
    exports = cached_exports()
    lines = [
        Line([name, entry.repository, entry.megabytes, _state(exports.pop(name, None))])
        for name, entry in CATALOG.items()
    ]
    lines += [Line([name, m.manifest.source, None, _state(m)]) for name, m in exports.items()]
    remarks = [f"Exports are kept in {cached_model('')}. The default is {DEFAULT_MODEL}."]
    return Table("models", "Models", ["Name", "Source", "Download, MB", "Exported"], lines, remarks)


def _state(model: ExportedModel | None) -> str:
    if model is None:
        return "no"
    if not model.manifest.is_current():
        return "by an earlier release"
    return "yes, with int8" if INT8_ENCODER.name in model.manifest.files else "yes"
