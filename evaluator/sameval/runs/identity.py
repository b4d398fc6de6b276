"""All that stored results depend on. A folder takes more results only under the same identity."""

from pathlib import Path
from typing import Any

from sameval_models.errors import refuse

Identity = dict[str, Any]


def check_same(stored: Identity, wanted: Identity, folder: Path) -> None:
    """Refuse if the two differ in anything that both state."""
    differences = [
        f"{key} is {stored[key]} there, and {value} here"
        for key, value in wanted.items()
        if stored.get(key, value) != value
    ]
    refuse(differences, f"{folder} was made in another way, so choose another --output")
