"""`export`: a model's weights as ONNX graphs."""

from sameval.core.arguments import checked
from sameval.core.options import PRECISIONS, PathName
from sameval.work.loading import export_model
from sameval_models.errors import check_choice
from sameval_models.exported import ExportedModel


@checked
def export(
    model: PathName | None = None,
    *,
    checkpoint: PathName | None = None,
    output: PathName | None = None,
    precision: str = "fp32",
) -> ExportedModel:
    """Export the model of that name, or `checkpoint`, to `output` or the cache.

    Every export runs in fp32 and fp16. A `precision` of int8 adds that.
    """
    check_choice("--precision", precision, PRECISIONS)
    return export_model(model, checkpoint, output, precision)
