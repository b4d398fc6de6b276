"""The datasets that sameval knows. Adding one takes an entry here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    images: str
    """A pattern for the end of the photo folder's path, in any case."""
    truth: str
    """The name of the mask folder beside it."""
    subset: str | None = None


@dataclass(frozen=True)
class Benchmark:
    title: str
    source: str
    example: str
    """Where the official download puts the test photos."""
    test_size: int
    splits: dict[str, list[Layout]]
    relabelled: str | None = None
    """The same photos under other labels, which stand in if these are not there."""


def _sbu(folder: str) -> list[Layout]:
    return [Layout(f"{folder}/ShadowImages", "ShadowMasks"), Layout(f"{folder}/images", "labels")]


def _cuhk(split: str) -> list[Layout]:
    subsets = ["ADE", "KITTI", "MAP", "USR", "WEB"]
    official = [Layout(f"{split}/shadow_{name}", f"mask_{name}", name) for name in subsets]
    merged = [f"*cuhk*/{split}/image"]
    if split == "test":
        merged.append("*cuhk*/image")
    return official + [Layout(pattern, "mask") for pattern in merged]


DEMO = "demo"
DATASETS = {
    "sbu": Benchmark(
        "SBU",
        "https://www3.cs.stonybrook.edu/~cvl/content/datasets/shadow_db/SBU-shadow.zip",
        "SBU-shadow/SBU-Test/ShadowImages",
        638,
        {"test": _sbu("SBU-Test"), "train": _sbu("SBUTrain4KRecoveredSmall")},
        relabelled="sbu-refined",
    ),
    "sbu-refined": Benchmark(
        "SBU-refined",
        "https://github.com/hanyangclarence/SILT",
        "SBU-refined/SBUTestNew/ShadowImages",
        638,
        {"test": _sbu("SBUTestNew")},
    ),
    "ucf": Benchmark(
        "UCF",
        "https://drive.google.com/file/d/12DOmMVmE-oNuJVXmkBJrkfBvuDd0O70N/view",
        "UCF/InputImages",
        110,
        {"test": [Layout("InputImages", "GroundTruth")]},
    ),
    "istd": Benchmark(
        "ISTD",
        "https://github.com/DeepInsight-PCALab/ST-CGAN (research use only)",
        "ISTD_Dataset/test/test_A",
        540,
        {split: [Layout(f"{split}_A", f"{split}_B")] for split in ("test", "train")},
    ),
    "cuhk": Benchmark(
        "CUHK",
        "its authors by e-mail, see https://github.com/xw-hu/CUHK-Shadow (non-commercial)",
        "CUHKshadow/test/shadow_ADE",
        2100,
        {split: _cuhk(split) for split in ("test", "train", "val")},
    ),
    DEMO: Benchmark(
        "demo (synthetic)",
        "sameval itself, which draws it",
        "test/images",
        4,
        {split: [Layout(f"{split}/images", "masks")] for split in ("test", "train")},
    ),
}
