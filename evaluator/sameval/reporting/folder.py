"""The report's folder: each table and figure as files, and the page that shows them."""

import io
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from sameval.core.machine import versions
from sameval.core.table import Table, cell_text
from sameval.reporting.drawing import Drawing, render
from sameval.reporting.formats import FORMATS, latex_document
from sameval.reporting.study import data_url
from sameval_models.folders import FolderKind
from sameval_models.storage import write_whole

_FORMAT_1_LIST = ".sameval-report"
REPORT = FolderKind("a report", ".sameval-report.json", 2, "", marks=(_FORMAT_1_LIST,))


class ReportFolder:
    """Its record lists the files that reports wrote there, so that the next can clear them away."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._earlier = set((REPORT.claim(path) or {}).get("files", []))
        if (old_list := path / _FORMAT_1_LIST).exists():
            self._earlier.update(old_list.read_text().splitlines())
            self._earlier.update(map(self._name, path.glob("masks/*/*/**/*.png")))
        self._tables: list[Table] = []
        self._written: set[str] = set()
        self.record()
        old_list.unlink(missing_ok=True)

    def record(self) -> None:
        REPORT.write(self._path, {"files": sorted(self._earlier | self._written)})

    def write(self, name: str, content: str | bytes) -> None:
        self._written.add(name)
        data = content.encode(errors="replace") if isinstance(content, str) else content
        write_whole(self._path / name, data)

    def table(self, table: Table) -> Table:
        """Write it, and return what the page shows of it."""
        self._tables.append(table)
        for suffix, write in FORMATS.items():
            self.write(f"tables/{table.name}.{suffix}", write(table))
        return table.lettered()

    def figure(self, drawing: Drawing) -> dict[str, Any]:
        """Write it, and return what the page shows of it."""
        png = render(drawing.figure, "png")
        self.write(f"figures/{drawing.name}.png", png)
        self.write(f"figures/{drawing.name}.pdf", render(drawing.figure, "pdf"))
        width = round(100 * drawing.figure.get_figwidth())
        image = Image.open(io.BytesIO(png))
        image.thumbnail((1800, 16000))  # WebP's limit is 16,383.
        return {"caption": drawing.caption, "url": data_url(image, 85), "width": width}

    def finish(self, content: dict[str, Any]) -> Path:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["text"] = cell_text
        page = templates.get_template("page.html").render(content, version=versions()["sameval"])
        self.write("tables/all.tex", latex_document(self._tables))
        self.write("sources.bib", resources.files(__package__).joinpath("sources.bib").read_bytes())
        self.write("index.html", page)
        for path in sorted(self._path.rglob("*"), reverse=True):  # Each folder after its files.
            name = self._name(path)
            if name in self._earlier and name not in self._written and path.is_file():
                path.unlink()
            elif name.startswith("masks") and path.is_dir() and not any(path.iterdir()):
                path.rmdir()
        self._earlier.clear()
        return self._path / "index.html"

    def _name(self, path: Path) -> str:
        return path.relative_to(self._path).as_posix()
