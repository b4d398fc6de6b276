import csv
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from playwright.sync_api import sync_playwright

import sameval
from sameval import Data, SamevalError
from sameval.core.pictures import OUTCOMES, error_overlay
from sameval.scoring.literature import compare
from support import Scenes, cli, counts

NAMES = ["<b>", "a_b&c%", "=1+1", "[red]$x^{$|#~", "影 é`"]


def ucf(root, names):
    scenes = Scenes(root, names)
    (root / "photos").rename(root / "InputImages")
    (root / "truth").rename(root / "GroundTruth")
    return scenes


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A report on three runs, with awkward names, of a whole stand-in for UCF."""
    root = tmp_path_factory.mktemp("report")
    ucf(root, [*NAMES, *map(str, range(105))])
    sources = [
        {"masks": root / "masks"},
        {"predictions": root / "guesses"},
        {"predictions": root / "GroundTruth"},
    ]
    for index, (name, source) in enumerate(zip(NAMES, sources, strict=False)):
        sameval.score(data=Data("ucf", root), **source, output=root / f"runs/{index}", name=name)
    cli("report", root / "runs", "--output", root / "report", "--save-masks")
    return root


def rows(made, name):
    with (made / "report/tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_parts(made):
    figures = {path.name for path in (made / "report/figures").iterdir()}
    for number in range(1, 6):
        assert {name[-3:] for name in figures if name.startswith(f"figure-{number}")} == {
            "png",
            "pdf",
        }
    saved = sameval.score(data=Data("ucf", made), predictions=made / "report/masks/ucf-b/iou")
    assert counts(saved)[0] == counts(sameval.score(made / "runs/0", select="iou"))[0]


def test_only_what_compares_is_ranked(made):
    table = rows(made, "table-1-ucf")
    assert (table[0]["Rank"], table[0]["Method"], table[1]["Method"]) == ("1", "'=1+1", "RMLANet")
    assert all(bool(row["Rank"]) == (row["Protocol"] == "standard") for row in table)
    misprint = next(row for row in table if row["Method"] == "SAM (max IoU)")
    assert (misprint["BER"], "28.82" in misprint["Notes"]) == ("30.51", True)
    assert all("Oracle" in row["Notes"] for row in table if row["Method"].startswith("<b>"))
    partial = compare(sameval.score(made / "runs/2", Data(limit=109)), ["part"])
    assert [entry.rank for entry in partial if entry.ours] == [None, None]


def test_intervals_hold_their_figure_and_differences_are_paired(made):
    (result, _), paired = rows(made, "results-ucf-a-b-c"), rows(made, "differences")[-1]
    assert float(result["95% low"]) < float(result["BER"]) < float(result["95% high"])
    # The last run is perfect, so the difference is the other's BER in every resample.
    assert [paired[k] for k in ("A minus B", "95% low")] == [result["BER"], result["95% low"]]
    each = [float(row["BER, prediction"]) for row in rows(made, "per-image-ucf-a-b-c")]
    assert float(rows(made, "measures")[2]["Mean BER"]) == pytest.approx(np.mean(each))


def test_names_stay_text(made):
    assert {"'=1+1", "<b>", "a_b&c%"} <= {row["Image"] for row in rows(made, "per-image-ucf-b")}
    source = (made / "report/tables/per-image-ucf-b.md").read_text("utf-8")
    inline = [t.children for t in MarkdownIt().enable("table").parse(source) if t.children]
    assert {child.type for children in inline for child in children} == {"text"}
    assert set(NAMES) <= {children[0].content for children in inline}
    options = ["--dataset", "ucf", "--root", made, "--predictions", made / "guesses", "--compare"]
    said = cli("score", *options, "--name", "[red]<b>:smile:\x1b[2J").stdout
    assert said.count("[red]<b>:smile:\\x1b[2J") == 3
    assert "RMLANet" in said


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(made):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    done = subprocess.run(command, cwd=made / "report/tables", capture_output=True)
    assert done.returncode == 0, done.stdout[-999:]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_stands_alone_and_sorts(made, tmp_path):
    url, problems = shutil.copy(made / "report/index.html", tmp_path / "alone.html").as_uri(), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(("data:", url)) or problems.append(r.url))
        page.goto(url)
        table = page.locator(".sortable").first
        for descending in (False, True):
            table.get_by_role("button", name="BER, iou").click()
            values = [float(text) for text in table.locator("td:last-child").all_inner_texts()]
            assert values == sorted(values, reverse=descending) != values[::-1]
        assert set(NAMES) <= set(table.locator("td:first-child").all_inner_texts())
        assert page.locator("b").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert problems == []


def test_named_images_replace_the_last_report_but_no_other_files(made, tmp_path):
    run, few = made / "runs/1", Data(limit=3)
    sameval.report(run, "report", few)
    sameval.report(run, "report", few, images="10.png", select="union")
    assert {path.stem[:8] for path in (tmp_path / "report/figures").glob("figure*")} == {"figure-3"}
    with pytest.raises(SamevalError, match="nope"):
        sameval.report(run, "report", few, images="nope")
    with pytest.raises(SamevalError, match="other files"):
        sameval.report(run, made, few)


def test_show(made):
    assert cli("show", made / "runs/0", "<b>").stdout == "<b>-errors.png\n"
    assert Image.open("<b>-errors.png").width > 1000
    predicted, truth = np.array([[1, 1, 0, 0]], bool), np.array([[1, 0, 1, 0]], bool)
    picture = error_overlay(np.zeros((1, 4, 3), np.uint8), predicted, truth)
    np.testing.assert_allclose(picture[0], [*OUTCOMES.values(), (90, 90, 90)], atol=25)
