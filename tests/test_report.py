import csv
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from playwright.sync_api import sync_playwright

import sameval
from sameval import Data, SamevalError
from sameval.core.batch import quiet
from sameval.core.pictures import OUTCOMES, error_overlay
from sameval.reporting import panels
from sameval.scoring.literature import compare, printed
from sameval.scoring.opening import Scoring, open_run
from sameval.store.run import RunFolder
from support import QUICK, Scenes, cli, counts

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
    ucf(root, [*NAMES, "long" * 30, *map(str, range(104))])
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
    partial = compare(sameval.score(made / "runs/2", Data(limit=109)))
    assert [entry.rank for entry in partial if entry.ours] == [None, None]


def test_each_published_method_has_a_source_with_its_venue(made):
    sources = dict(
        re.findall(r"(?ms)^@\w+\{(.+?),(.+?)^}", (made / "report/sources.bib").read_text())
    )
    keys = {"stacked-CNN": "sbu", "ST-CGAN": "istd", "FSDNet": "cuhk", "A+D Net": "adnet"}
    in_full = {"MM": "ACM Multimedia", "TIP": "Image Processing", "TCSVT": "Video Technology"}
    entries = [entry for name in ("sbu", "ucf", "istd", "cuhk") for entry in printed(name)]
    venues = {(e.method, e.venue) for e in entries if e.comparable and e.method != "RMLANet"}
    assert len(venues) == 21
    for method, venue in venues:
        source = sources[keys.get(method, method.lower())]
        assert f"{in_full.get(venue[:-2], venue[:-2])}}}" in source
        assert f"year = {{20{venue[-2:]}}}" in source


def test_intervals_hold_their_figure_and_differences_are_paired(made):
    (result, _), paired = rows(made, "results-ucf-a-b-c"), rows(made, "differences")[-1]
    assert float(result["95% low"]) < float(result["BER"]) < float(result["95% high"])
    # The last run is perfect, so the difference is the other's BER in every resample.
    assert [paired[k] for k in ("A minus B", "95% low")] == [result["BER"], result["95% low"]]
    each = [float(row["BER, prediction"]) for row in rows(made, "per-image-ucf-a-b-c")]
    assert float(rows(made, "measures")[2]["Mean BER"]) == pytest.approx(np.mean(each))


def test_the_summary_sets_oracles_apart_and_the_best_in_bold(made):
    lines = (made / "report/tables/summary.md").read_text("utf-8").splitlines()
    (oracles,) = (i for i, line in enumerate(lines) if "*Oracles" in line)
    bold = [line for line in lines[:oracles] if "**" in line]
    assert bold == ["| =1+1 | **0.00** | 0.00 | 0.00 |  |"]
    assert ["**" in line for line in lines[oracles + 1 : oracles + 3]].count(True) >= 1
    within = rows(made, "differences")[0]
    assert (within["A"], within["B"]) == ("<b>, f-measure", "<b>, iou")


def test_the_summary_keeps_a_method_together_across_datasets(scenes, tmp_path):
    runs = [("Yard", "A", ["iou"]), ("Park", "B", ["iou"]), ("Park", "A", ["iou", "union"])]
    for index, (dataset, name, select) in enumerate(runs):
        data = scenes.data(dataset_name=dataset, limit=2 if dataset == "Yard" else None)
        masks = scenes.root / "masks"
        sameval.score(data=data, masks=masks, select=select, name=name, output=f"runs/{index}")
    sameval.report("runs", "report")
    methods = [row["Method"] for row in rows(tmp_path, "summary")]
    assert methods == ["A, iou", "A, union", "B, iou"]


def test_a_study_is_labelled_by_what_differs(scenes, tiny, tiny2, tmp_path):
    data = scenes.data(dataset_name="Yard", target="puddle")
    sameval.run(data, sameval.Compute([tiny, tiny2]), QUICK, select=["iou", "click"], clicks=3)
    sweep = {"box_nms_thresh": [0.2, 0.6, 1], "points_per_side": [1, 2]}
    sameval.run(data, sameval.Compute(tiny), QUICK, select="iou", sweep=sweep, output="sweep")
    sameval.report("runs", "report", protocol="standard", measure="mae")
    assert [row["Method"] for row in rows(tmp_path, "summary")].count(
        "custom, tiny2.safetensors, click"
    ) == 1
    assert list(rows(tmp_path, "summary")[0])[1:4] == ["Yard BER", "Yard Puddle", "Yard Non-puddle"]
    for row, result in zip(rows(tmp_path, "clicks"), sameval.score("runs"), strict=True):
        assert float(row["3"]) == pytest.approx(result.rows[1].ber)
    tables = "".join(path.read_text() for path in (tmp_path / "report/tables").glob("*.md"))
    assert not re.search(r"(?i)published|shadow|[0-9a-f]{8}", tables)
    assert "MAE" in tables

    sameval.report("sweep", "report")
    (table,) = (tmp_path / "report/tables").glob("sweep-*.csv")
    bers = sorted(result.rows[0].ber for result in sameval.score("sweep"))
    assert sorted(float(row["iou BER"]) for row in rows(tmp_path, table.stem)) == pytest.approx(
        bers
    )
    assert (tmp_path / f"report/figures/{table.stem}.pdf").exists()
    by_settings = {
        (r["points_per_side"], r["box_nms_thresh"]): r for r in rows(tmp_path, table.stem)
    }
    nearest = float(by_settings["2", "0.6"]["iou BER"])
    changes = rows(tmp_path, f"differences-{table.stem}")
    assert len(changes) == 5
    for row in changes:
        ber = float(by_settings[row["points_per_side"], row["box_nms_thresh"]]["iou BER"])
        assert float(row["iou Change"]) == pytest.approx(ber - nearest)


def test_the_baseline_is_compared_once_and_stands_for_no_run(scenes, tmp_path):
    for name in ("guesses", "truth"):
        maps = scenes.root / name
        sameval.score(
            data=scenes.data(), predictions=maps, select="threshold", output=f"runs/{name}"
        )
    sameval.score(
        data=scenes.data(),
        masks=scenes.root / "masks",
        select=["threshold", "iou"],
        output="runs/sam",
    )
    page = sameval.report("runs", "report").read_text("utf-8")
    pairs = [frozenset([row["A"], row["B"]]) for row in rows(tmp_path, "differences")]
    assert len(pairs) == len(set(pairs)) == 6
    assert "by the BER of iou" in page
    assert "by the BER of threshold" not in page


def test_pdf_panels_keep_the_photos_resolution_and_name_no_file(tmp_path):
    scenes = Scenes(tmp_path / "set", ["secret"], (700, 901))
    sameval.score(data=scenes.data(), masks=scenes.root / "masks", output="run")
    assert b"/Width 901" in sameval.show("run", "secret", "one.pdf").read_bytes()
    evaluation = open_run(RunFolder.open(tmp_path / "run"), Data(), [], Scoring.of(), quiet)
    figure = panels.cases(evaluation, [("Best", evaluation.pairs[0])])
    assert not any("secret" in axes.get_title() for axes in figure.axes)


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
    assert b"Overfull" not in done.stdout
    assert subprocess.run(["bibtex", "all"], cwd=made / "report/tables").returncode == 0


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
    sameval.report(run, "report", few, save_masks=True)
    (tmp_path / "report/figures/mine.txt").write_text("mine")
    sameval.report(run, "report", few, images="10.png", select="union")
    assert {path.stem[:8] for path in (tmp_path / "report/figures").glob("figure*")} == {"figure-3"}
    assert (tmp_path / "report/figures/mine.txt").exists()
    assert not (tmp_path / "report/masks").exists()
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
