"""All that stored results depend on. A folder takes more results only under the same identity."""

from pathlib import Path
from typing import Any

from sameval.settings import Settings
from sameval.work.job import Job
from sameval_models.errors import refuse

Identity = dict[str, Any]


def identity_of(job: Job) -> Identity:
    manifest = job.model.manifest
    identity = {
        "model": manifest.architecture,
        "model_sha256": manifest.sha256,
        "precision": job.precision,
        **(job.settings or Settings()).decisive(),
    }
    return identity | ({"head_sha256": job.head.sha256} if job.head else {})


def check_same(stored: Identity, wanted: Identity, folder: Path) -> None:
    """Refuse if the two differ in anything that both state."""
    differences = [
        f"{key} is {stored[key]} there, and {value} here"
        for key, value in wanted.items()
        if stored.get(key, value) != value
    ]
    refuse(differences, f"{folder} was made in another way, so choose another --output")
