"""What a report calls its runs and datasets: by what differs between them, and never by a hash."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sameval.core.options import PRECISIONS
from sameval.core.prediction import HEAD
from sameval.data.datasets import CUSTOM
from sameval.reporting.study import image_set
from sameval.scoring.evaluation import Evaluation
from sameval.store.record import RunRecord


def named(evaluations: Sequence[Evaluation], records: Sequence[RunRecord]) -> list[Evaluation]:
    """With a title for each set of images, and a label for each run that is unique on its set."""
    titles, seen, found = _dataset_titles(evaluations, records), Counter[object](), []
    for evaluation, title, label in zip(evaluations, titles, _labels(records), strict=True):
        about = replace(evaluation.about, dataset_title=title, label=_numbered(label, seen, title))
        found.append(replace(evaluation, about=about))
    return found


def slugs(evaluations: Sequence[Evaluation]) -> list[str]:
    """A stem for each run's files."""
    seen, found = Counter[str](), []
    for evaluation in evaluations:
        stem = slug(f"{evaluation.about.dataset} {evaluation.about.label}")
        seen[stem] += 1
        found.append(stem if seen[stem] == 1 else f"{stem}--{seen[stem]}")
    return found


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:100].strip("-")


def _labels(records: Sequence[RunRecord]) -> list[str]:
    traits = [record.traits() for record in records]
    if len({r.identity.get("head_sha256") for r in records if HEAD in r.stores}) > 1:
        for own, record in zip(traits, records, strict=True):
            if not record.name and "head" in record.labels:
                own.append(record.labels["head"])
    # What all of the generated runs share tells none apart. A lone run keeps all its traits.
    generated = [set(own[1:]) for own, r in zip(traits, records, strict=True) if not r.name]
    shared = set.intersection(*generated) - set(PRECISIONS) if len(generated) > 1 else set()
    return [", ".join([first, *(t for t in rest if t not in shared)]) for first, *rest in traits]


def _dataset_titles(evaluations: Sequence[Evaluation], records: Sequence[RunRecord]) -> list[str]:
    sets = [image_set(evaluation) for evaluation in evaluations]
    firsts = {key: sets.index(key) for key in sets}
    uses = Counter(evaluations[index].about.dataset_title for index in firsts.values())
    titles, seen = {}, Counter[object]()
    for key, index in firsts.items():
        title, place = evaluations[index].about.dataset_title, records[index].location.get("images")
        if uses[title] > 1 and title == CUSTOM and place:
            title = "/".join(Path(place).parts[-2:])
        elif uses[title] > 1:
            title = f"{title} ({len(evaluations[index].pairs)} images)"
        titles[key] = _numbered(title, seen)
    return [titles[key] for key in sets]


def _numbered(name: str, seen: Counter[object], within: str = "") -> str:
    seen[within, name] += 1
    return name if seen[within, name] == 1 else f"{name} ({seen[within, name]})"
