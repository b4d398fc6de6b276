"""The content of run.json, and what a run is called."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from sameval.core.arguments import check_fields
from sameval.core.batch import log
from sameval.core.prediction import CLICKS, HEAD, IMPORTED, MASKS
from sameval.core.settings import DEFAULT_CLICKS, Settings
from sameval.data.maps import CUT_OFF
from sameval_models.catalog import published_name
from sameval_models.errors import DamagedError, SamevalError
from sameval_models.families import FAMILIES, SAM1
from sameval_models.folders import FolderKind, Identity

RUN = FolderKind("a run folder", "run.json", 2, "Repeat the command that made the run.")
OWN = "sameval"
"""The `kind` of a run that is not imported."""


@dataclass(frozen=True)
class RunRecord:
    identity: Identity
    """The dataset, the model, and the recipe of each method."""
    name: str = ""
    """The user's name for the run, if there is one."""
    labels: dict[str, str] = field(default_factory=dict)
    """Names for what the identity has only a hash of: `weights` and `head`."""
    location: dict[str, str] = field(default_factory=dict)
    dataset_name: str | None = None
    target: str | None = None
    selections: list[str | None] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    truth: dict[str, str] = field(default_factory=dict)
    """For each image, the hash of the ground truth that it was last run with."""
    sources: dict[str, str] = field(default_factory=dict)
    """For each imported image, the hash of the file that it was read from."""
    stores: dict[str, str | None] = field(default_factory=dict)
    """For each store, the hash of its recipe, which its files repeat."""
    format_1_stores: list[str] = field(default_factory=list)
    """Those that began in format 1, whose files of that time have no such hash."""
    environments: list[dict[str, str]] = field(default_factory=list)
    """Each device and set of versions that has worked on the run."""

    @classmethod
    def parse(cls, content: dict[str, Any], folder: Path) -> Self:
        try:
            if content["format_version"] == 1:
                content = _from_format_1(content, folder)
            record = cls(**{field.name: content[field.name] for field in fields(cls)})
            check_fields(record)
            if not record.images or not {"dataset", "split"} <= record.identity.keys():
                raise ValueError("it has no images")
            if not record.location.keys() <= {"root", "images", "ground_truth"}:
                raise ValueError("its location is unknown")
        except (AttributeError, KeyError, TypeError, ValueError, SamevalError) as error:
            raise DamagedError(f"{folder / RUN.record} is damaged ({error}). {RUN.mend}") from error
        record.identity.update(record.defaults() | record.identity)
        return record

    def defaults(self) -> dict[str, Any]:
        """The settings that its stores depend on, as they are when a record does not state them."""
        defaults: dict[str, Any] = {}
        if MASKS in self.stores and self.identity.get("kind") == OWN:
            family = FAMILIES.get(self.identity.get("family", ""), SAM1)
            defaults |= Settings().for_family(family).recipe()
        if CLICKS in self.stores:
            defaults["clicks"] = DEFAULT_CLICKS
        if IMPORTED in self.stores:
            defaults |= {"cut_off": CUT_OFF, "resize": None}
        return defaults

    def settings(self) -> dict[str, Any]:
        """Under their Python names. The batch size changes no result, and is not recorded."""
        settings = {name: self.identity[name] for name in self.defaults()}
        return settings | {"points_per_batch": None} if "points_per_side" in settings else settings

    def traits(self) -> list[str]:
        """What sets it apart, in words: the model, then whatever is not the default."""
        identity = self.identity
        traits = [self.name or identity.get("model", "no model")]
        if not self.name and "weights" in self.labels:
            traits.append(self.labels["weights"])
        if identity.get("precision", "fp32") != "fp32" and identity["precision"] not in self.name:
            traits.append(identity["precision"])
        if not self.name:
            for name, default in self.defaults().items():
                if (value := identity[name]) != default and value is not None:
                    traits.append("own points" if name == "point_grids" else f"{name} {value}")
        return traits

    @property
    def title(self) -> str:
        return self.name or ", ".join(self.traits())


def _from_format_1(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    identity = content["identity"]
    stores = [kind for kind in (MASKS, HEAD, IMPORTED) if (folder / kind).is_dir()]
    on_cuda = any("cuda" in place.get("device", "") for place in content["environments"])
    if on_cuda and identity.get("precision") == "fp32":
        log.warning("%s was made on CUDA by sameval 0.1, whose masks there are wrong.", folder)
    own_weights = "model_sha256" in identity and not published_name(identity["model_sha256"])
    return (
        vars(RunRecord(identity))
        | content
        | {
            # Such a run's name was made of hashes. An imported one's is the user's.
            "name": "" if identity["kind"] == OWN else content["name"],
            "labels": {"weights": "own weights"} if own_weights else {},
            "stores": dict.fromkeys(stores),
            "format_1_stores": stores,
        }
    )
