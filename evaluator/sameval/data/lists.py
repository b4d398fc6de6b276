"""List files, which name the images to use, one a line."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from sameval.data.folders import IMAGE_SUFFIXES, normal
from sameval_models.errors import SamevalError, refuse

_FIRST_PATH = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\s,;]", re.I)


def listed_names(path: Path, names: Iterable[str]) -> set[str]:
    """Which of `names` the file lists. A line is a name or a path; a mask's path may follow."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise SamevalError(f"--list: {path} cannot be read as UTF-8 text ({error}).") from error
    find, chosen, problems = matching(names), set(), []
    for number, line in enumerate(lines, 1):
        if line.strip():
            found = find(line)
            chosen.update(found)
            if len(found) != 1:
                fault = f"could be {' or '.join(found)}" if found else "is not in the dataset"
                problems.append(f"line {number}: {line.strip()} {fault}")
    refuse(problems, f"--list {path}")
    if not chosen:
        raise SamevalError(f"--list: {path} names no image.")
    return chosen


def matching(names: Iterable[str]) -> Callable[[str], list[str]]:
    """A function from a name, file name or path to the images that it could mean."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[name.rpartition("/")[2]].append(name)
    return lambda text: _matches(normal(text).replace("\\", "/").strip(), by_stem)


def _matches(line: str, by_stem: dict[str, list[str]]) -> list[str]:
    first = _FIRST_PATH.match(line)
    for text in [*([first[1]] if first else []), line.split("\t")[0]]:
        path = PurePosixPath(text.strip().strip('"'))
        stems = [path.stem, path.name] if path.suffix.lower() in IMAGE_SUFFIXES else [path.name]
        if found := [name for stem in stems for name in by_stem.get(stem, [])]:
            subset = path.parent.name.rpartition("_")[2]
            return [name for name in found if name.startswith(f"{subset}/")] or found
    return []
