"""Measure how well Segment Anything finds shadows.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sameval.head.fitting import fit as fit
    from sameval.inference.model import Model as Model
    from sameval.inference.model import export as export
    from sameval.inference.model import load_model as load_model
    from sameval.latency import bench as bench
    from sameval.masks.generator import MaskGenerator as MaskGenerator
    from sameval.masks.mask import Mask as Mask
    from sameval.options import Compute as Compute
    from sameval.options import Data as Data
    from sameval.reporting.page import report as report
    from sameval.reporting.single import show as show
    from sameval.runs.evaluate import run as run
    from sameval.runs.outputs import detect as detect
    from sameval.runs.outputs import generate as generate
    from sameval.runs.rescore import score as score
    from sameval.scoring.evaluation import Result as Result
    from sameval.scoring.evaluation import Row as Row
    from sameval.settings import Settings as Settings
    from sameval_models.errors import SamevalError as SamevalError

    __version__: str

_HOMES = {
    "sameval.head.fitting": ["fit"],
    "sameval.inference.model": ["Model", "export", "load_model"],
    "sameval.latency": ["bench"],
    "sameval.masks.generator": ["MaskGenerator"],
    "sameval.masks.mask": ["Mask"],
    "sameval.options": ["Compute", "Data"],
    "sameval.reporting.page": ["report"],
    "sameval.reporting.single": ["show"],
    "sameval.runs.evaluate": ["run"],
    "sameval.runs.outputs": ["detect", "generate"],
    "sameval.runs.rescore": ["score"],
    "sameval.scoring.evaluation": ["Result", "Row"],
    "sameval.settings": ["Settings"],
    "sameval_models.errors": ["SamevalError"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("sameval")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'sameval' has no attribute {name!r}")
        return getattr(import_module(_HOME_OF[name]), name)

    def __dir__() -> list[str]:
        return __all__
