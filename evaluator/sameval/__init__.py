"""Measure how well Segment Anything finds shadows.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sameval.commands.bench import bench as bench
    from sameval.commands.detect import detect as detect
    from sameval.commands.export import export as export
    from sameval.commands.fit import fit as fit
    from sameval.commands.generate import generate as generate
    from sameval.commands.report import report as report
    from sameval.commands.run import run as run
    from sameval.commands.score import score as score
    from sameval.commands.segment import segment as segment
    from sameval.commands.show import show as show
    from sameval.core.options import Compute as Compute
    from sameval.core.options import Data as Data
    from sameval.core.settings import Settings as Settings
    from sameval.inference.model import Model as Model
    from sameval.methods.automatic.generator import MaskGenerator as MaskGenerator
    from sameval.methods.automatic.mask import Mask as Mask
    from sameval.methods.prompted.predictor import Predictor as Predictor
    from sameval.scoring.arrays import score_arrays as score_arrays
    from sameval.scoring.result import Result as Result
    from sameval.scoring.result import Row as Row
    from sameval.work.loading import load_model as load_model
    from sameval_models.errors import SamevalError as SamevalError

    __version__: str

_HOMES = {
    "sameval.commands.bench": ["bench"],
    "sameval.commands.detect": ["detect"],
    "sameval.commands.export": ["export"],
    "sameval.commands.fit": ["fit"],
    "sameval.commands.generate": ["generate"],
    "sameval.commands.report": ["report"],
    "sameval.commands.run": ["run"],
    "sameval.commands.score": ["score"],
    "sameval.commands.segment": ["segment"],
    "sameval.commands.show": ["show"],
    "sameval.core.options": ["Compute", "Data"],
    "sameval.core.settings": ["Settings"],
    "sameval.inference.model": ["Model"],
    "sameval.methods.automatic.generator": ["MaskGenerator"],
    "sameval.methods.automatic.mask": ["Mask"],
    "sameval.methods.prompted.predictor": ["Predictor"],
    "sameval.scoring.arrays": ["score_arrays"],
    "sameval.scoring.result": ["Result", "Row"],
    "sameval.work.loading": ["load_model"],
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
