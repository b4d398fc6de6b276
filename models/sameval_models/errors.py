"""The exception that sameval raises on purpose, and how faults are put into words."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

_LISTED = 10
"""Up to this many faults are all listed."""
_EXAMPLES = 3
"""Of more, this many of each kind are."""


class SamevalError(Exception):
    """A fault that the user can mend. The message names the file or option."""

    def __init__(self, message: str) -> None:
        super().__init__("\n".join(map(printable, message.split("\n"))))


class DamagedError(SamevalError):
    """A stored file that cannot be parsed, as a power cut leaves them."""


def printable(text: str) -> str:
    """A file's name may hold a line break or a terminal's escape codes. This spells them out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def near_match(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, if `name` looks like a slip for one of those `known`."""
    spellings = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), spellings, 1, cutoff=0.65)
    return f" Did you mean {spellings[close[0]]}?" if close else ""


def check_choice(option: str, name: object, choices: Iterable[str]) -> None:
    if name not in (known := list(choices)):
        raise SamevalError(
            f"{option} must be one of {', '.join(known)}, not {name!r}."
            + near_match(str(name), known)
        )


def refuse(problems: Iterable[str], heading: str) -> None:
    """Raise one error about all the problems, if there is any, with a few of each kind."""
    if lines := list(problems):
        shown = []
        for alike in _by_kind(lines) if len(lines) > _LISTED else [[line] for line in lines]:
            shown += alike[:_EXAMPLES]
            if len(alike) > _EXAMPLES:
                shown.append(f"... and {len(alike) - _EXAMPLES} more like these")
        raise SamevalError("\n  ".join([f"{heading}:", *shown]))


def _by_kind(lines: list[str]) -> Iterable[list[str]]:
    """Lines are of a kind if they differ only in paths, numbers and rare words, such as names."""
    words = [set(re.findall(r"(?<!\S)[a-z]+(?!\S)", line)) for line in lines]
    uses = Counter(word for found in words for word in found)
    kinds = defaultdict(list)
    for line, found in zip(lines, words, strict=True):
        common = frozenset(word for word in found if uses[word] > 1)
        kinds[common].append(line)
    return kinds.values()
