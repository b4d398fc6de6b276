"""Fails unless this environment has sameval whole, no PyTorch, and no need of libGL."""

from importlib import resources, util
from pathlib import Path

import sameval

for name in sameval.__all__:
    getattr(sameval, name)
for package in ("sameval", "sameval_exporter", "sameval_models"):
    assert "site-packages" in str(resources.files(package))
    assert resources.files(package).joinpath("py.typed").is_file()
assert util.find_spec("torch") is None
assert "libGL" not in Path("/proc/self/maps").read_text()
