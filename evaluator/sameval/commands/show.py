"""`show`: one image of a run, as one picture."""

from collections.abc import Sequence
from pathlib import Path

from sameval.core.arguments import checked
from sameval.core.batch import quiet
from sameval.core.options import Data, PathName
from sameval.data.lists import matching
from sameval.reporting import panels
from sameval.reporting.drawing import render
from sameval.scoring.opening import Scoring, open_run
from sameval.scoring.selections import choose_selections
from sameval.store.run import RunFolder
from sameval_models.errors import SamevalError, near_match
from sameval_models.storage import write_whole


@checked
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
        advice = "" if found else near_match(image, folder.record.images)
        raise SamevalError(f"{image} {fault}.{advice}")
    path = Path(output or f"{found[0].replace('/', '-')}-errors.png")
    kind = path.suffix.lower()[1:]
    if kind not in ("png", "pdf"):
        raise SamevalError(f"--output must end in .png or .pdf, not {path}.")
    asked = choose_selections(select) if select else []
    evaluation = open_run(folder, data or Data(), asked, Scoring.of(), quiet)
    (pair,) = (pair for pair in evaluation.pairs if pair.photo.name == found[0])
    if path.resolve() in (pair.photo.path.resolve(), pair.truth.path.resolve()):
        raise SamevalError(f"--output: {path} is part of the dataset.")
    write_whole(path, render(panels.cases(evaluation, [("", pair)]), kind))
    return path
