"""The one exception that sameval raises on purpose."""

from collections.abc import Iterable


class SamevalError(Exception):
    """A fault that the user can mend. The message names the file or option."""


def refuse(problems: Iterable[str], heading: str) -> None:
    """Raise one error that lists every problem, if there is any."""
    if lines := list(problems):
        raise SamevalError("\n  ".join([f"{heading}:", *lines]))
