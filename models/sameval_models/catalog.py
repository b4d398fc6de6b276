"""The published SAM models, and the cache that holds their exports."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Published:
    """Pinned weights on the Hugging Face hub."""

    repository: str
    revision: str
    sha256: str
    megabytes: int
    width: int
    """The encoder's width, which tells the architecture of any checkpoint."""


CATALOG = {
    "vit_b": Published(
        "facebook/sam-vit-base",
        "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
        "892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579",
        megabytes=375,
        width=768,
    ),
    "vit_l": Published(
        "facebook/sam-vit-large",
        "6851e0441005b0fb96f2cc4dfac472f3d1b14af1",
        "a57e1b13cd1545938dfcbc9fb26df7f60de6650237a9383382a874a623564b81",
        megabytes=1249,
        width=1024,
    ),
    "vit_h": Published(
        "facebook/sam-vit-huge",
        "87aecf0df4ce6b30cd7de76e87673c49644bdf67",
        "edfb0462392541fca9af44ff039bfb32dbd0c939997f3abb77a26e23af7afd7c",
        megabytes=2564,
        width=1280,
    ),
}
DEFAULT_MODEL = "vit_h"


def published_name(sha256: str) -> str | None:
    """The name of the published model whose weights have this hash."""
    return next((name for name, entry in CATALOG.items() if entry.sha256 == sha256), None)


def home() -> Path:
    """The user's cache, which SAMEVAL_HOME moves."""
    return Path(os.environ.get("SAMEVAL_HOME") or platformdirs.user_cache_dir("sameval"))


def cached_model(name: str) -> Path:
    """Where the export called `name` is kept."""
    return home() / "models" / name
