"""An image is named by its file's stem, or as `subset/stem` in a dataset that has subsets."""

from typing import NamedTuple, Self


class ImageName(NamedTuple):
    subset: str
    stem: str

    @classmethod
    def parse(cls, name: str) -> Self:
        subset, _, stem = name.rpartition("/")
        return cls(subset, stem)

    def __str__(self) -> str:
        return f"{self.subset}/{self.stem}" if self.subset else self.stem
