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
    encoder: tuple[int, int]
    """The width and the number of blocks, which tell the architecture of any checkpoint."""


CATALOG = {
    "vit_b": Published(
        "facebook/sam-vit-base",
        "70c1a07f894ebb5b307fd9eaaee97b9dfc16068f",
        "892c410e496344e527255ccdcb2cb7244a609acb5389c7c4fdba1288f861c579",
        megabytes=375,
        encoder=(768, 12),
    ),
    "vit_l": Published(
        "facebook/sam-vit-large",
        "6851e0441005b0fb96f2cc4dfac472f3d1b14af1",
        "a57e1b13cd1545938dfcbc9fb26df7f60de6650237a9383382a874a623564b81",
        megabytes=1249,
        encoder=(1024, 24),
    ),
    "vit_h": Published(
        "facebook/sam-vit-huge",
        "87aecf0df4ce6b30cd7de76e87673c49644bdf67",
        "edfb0462392541fca9af44ff039bfb32dbd0c939997f3abb77a26e23af7afd7c",
        megabytes=2564,
        encoder=(1280, 32),
    ),
    "sam2.1_hiera_tiny": Published(
        "facebook/sam2.1-hiera-tiny",
        "de431c4043854a71d8101e17995dfe596bf101a5",
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
        megabytes=156,
        encoder=(96, 12),
    ),
    "sam2.1_hiera_small": Published(
        "facebook/sam2.1-hiera-small",
        "ee5bba1d82bb8749febdf90f45e84b687142ba03",
        "0a4067b11ce1e23d5229203f11c718a823060d15a4b23fa2372a7d4b77cbbc60",
        megabytes=184,
        encoder=(96, 16),
    ),
    "sam2.1_hiera_base_plus": Published(
        "facebook/sam2.1-hiera-base-plus",
        "b7320756a13354e7530a63935656d35b2f91a290",
        "2012733a0de5d03efd1bba550a2847c4551be9ef2e0d497c83074df66189f780",
        megabytes=323,
        encoder=(112, 24),
    ),
    "sam2.1_hiera_large": Published(
        "facebook/sam2.1-hiera-large",
        "665f8e2ad61cf5f53d65644ff27c8ee525124610",
        "dc407dce21301fd94abb395c5099b4f2c455fdc8a8f261ac3d0ea6d4cd197230",
        megabytes=898,
        encoder=(144, 48),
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
