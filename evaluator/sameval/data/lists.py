"""List files, which name the images to use, one a line."""

import csv
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

from sameval.core.names import ImageName
from sameval.core.table import is_formula
from sameval.data.folders import IMAGE_SUFFIXES, normal
from sameval_models.errors import SamevalError, near_match, refuse

_FIRST_PATH = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\s,;]", re.I)
_COMMENT = re.compile(r"\s*#|sep=.$")
"""The second is Excel's note of the delimiter."""
_HEADING = re.compile(
    r"(image|img|photo|file|name|stem|path|id)s?([ _]?(name|path|file|id))?", re.I
)


def listed_names(path: Path, names: Iterable[str]) -> set[str]:
    """Which of `names` the file lists.

    A line is a name or a path, which a mask's path may follow, or a row of a CSV file.
    """
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except (OSError, UnicodeError) as error:
        raise SamevalError(
            f"--list: {path} cannot be read as UTF-8 or UTF-16 ({error})."
        ) from error
    names = list(names)
    find = matching(names)
    lines = {
        number: line
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(" \t,;") and (find(line) or not _COMMENT.match(line))
    }
    chosen, problems = set(), []
    for number, entry in _entries(lines, find).items():
        chosen.update(found := find(entry))
        if len(found) > 1:
            problems.append(f"line {number}: {entry} could be {' or '.join(found)}")
        elif not found:
            advice = near_match(PurePosixPath(entry).stem, names) if len(problems) < 10 else ""
            problems.append(f"line {number}: {entry} is not in the dataset.{advice}")
    refuse(problems, f"--list {path}")
    if not chosen:
        raise SamevalError(f"--list: {path} names no image.")
    return chosen


def _entries(lines: dict[int, str], find: Callable[[str], list[str]]) -> dict[int, str]:
    """By line number: the whole lines, or else the column that names the most images."""
    columns = [{n: re.sub(r"\s+#\s.*", "", line).strip() for n, line in lines.items()}]
    for delimiter in ",;\t":
        rows = {
            n: next(csv.reader([line[:10_000]], delimiter=delimiter)) for n, line in lines.items()
        }
        for index in range(min(map(len, rows.values()), default=0)):
            columns.append({number: row[index].strip() for number, row in rows.items()})
    options = []
    for column in columns:
        first = next(iter(column.values()), "")
        headed = not find(first) and bool(_HEADING.fullmatch(first))
        entries = dict([*column.items()][1:]) if headed else column
        options.append((sum(bool(find(entry)) for entry in entries.values()), headed, entries))
    return max(options, key=lambda option: option[:2])[2]


def matching(names: Iterable[str]) -> Callable[[str], list[str]]:
    """A function from a name, file name or path to the images that it could mean."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[ImageName.parse(name).stem].append(name)
    return lambda text: _matches(normal(text).replace("\\", "/").strip(), by_stem)


def _matches(line: str, by_stem: dict[str, list[str]]) -> list[str]:
    first = _FIRST_PATH.match(line)
    unguarded = line.removeprefix("'")  # A report's CSV puts that before a name such as -65.
    if line != unguarded and is_formula(unguarded) and unguarded in by_stem:
        return by_stem.get(line, []) + by_stem[unguarded]
    for text in [*([first[1]] if first else []), line.split("\t")[0], unguarded]:
        path = PurePosixPath(text.strip().strip('"'))
        stems = [path.stem, path.name] if path.suffix.lower() in IMAGE_SUFFIXES else [path.name]
        if found := [name for stem in stems for name in by_stem.get(stem, [])]:
            subset = path.parent.name.rpartition("_")[2]
            return [name for name in found if name.startswith(f"{subset}/")] or found
    return []
