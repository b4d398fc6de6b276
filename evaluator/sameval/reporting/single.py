"""`show`: one image of a run, as one picture."""

from collections.abc import Sequence
from pathlib import Path

from sameval.batch import quiet
from sameval.data.lists import matching
from sameval.options import Data, PathName
from sameval.reporting import figures
from sameval.runs.folder import RunFolder
from sameval.runs.rescore import open_run
from sameval_models.errors import SamevalError
from sameval_models.storage import write_whole


def show(
    run: PathName,
    image: str,
    output: PathName | None = None,
    data: Data | None = None,
    *,
    select: str | Sequence[str] = (),
) -> Path:
    """Draw `image` with its ground truth, SAM's masks and each selection's errors."""
    folder = RunFolder.open(Path(run))
    found = matching(folder.record.images)(image)
    if len(found) != 1:
        fault = f"could be {' or '.join(found)}" if found else "is not an image of that run"
        raise SamevalError(f"{image} {fault}.")
    path = Path(output or f"{found[0].replace('/', '-')}-errors.png")
    kind = path.suffix.lower()[1:]
    if kind not in ("png", "pdf"):
        raise SamevalError(f"--output must end in .png or .pdf, not {path}.")
    evaluation = open_run(folder, data or Data(), select, False, quiet)
    pair = evaluation.pairs[evaluation.dataset.names.index(found[0])]
    if path.resolve() in (pair.photo.path.resolve(), pair.truth.path.resolve()):
        raise SamevalError(f"--output: {path} is part of the dataset.")
    write_whole(path, figures.render(figures.cases(evaluation, [("", pair)]), kind))
    return path
