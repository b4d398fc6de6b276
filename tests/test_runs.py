import json
import shutil
from dataclasses import replace

import pytest

import sameval
from sameval import Data, SamevalError
from sameval.store.results import Store
from support import FIXTURES, QUICK, QUICK_OPTIONS, cli, counts, grey, save


@pytest.fixture
def made(scenes, compute):
    return sameval.run(scenes.data(), compute, QUICK, output="run")


def test_run_prints_a_table_and_keeps_a_named_folder(tiny, tmp_path):
    done = cli("run", "--dataset", "demo", "--limit", 2, "--model", tiny, *QUICK_OPTIONS)
    assert done.stdout.index("standard") < done.stdout.index("published")
    assert all(word in done.stdout for word in ("Oracle", "synthetic", "partial"))
    assert "2/2, 0:00:00 left" in done.stderr
    (folder,) = (tmp_path / "runs").iterdir()
    record = json.loads((folder / "run.json").read_text())
    assert record["identity"]["model_sha256"][:8] in folder.name
    assert record["identity"]["points_per_side"] == 2
    assert record["environments"][0]["sameval"] == sameval.__version__
    assert cli("score", folder).stdout == done.stdout


def test_a_run_grows_and_only_a_changed_image_is_done_again(scenes, compute, made, tmp_path):
    def stamps():
        return [(tmp_path / f"grown/masks/{name}.json").stat().st_mtime_ns for name in "abc"]

    for limit in (1, None, 2):
        sameval.run(
            scenes.data(limit=limit), compute, replace(QUICK, points_per_batch=3), output="grown"
        )
    assert counts(sameval.score("grown")) == counts(made)
    before = stamps()
    save(scenes.root / "photos/b.png", 255 - scenes.photos["b"])
    with pytest.raises(SamevalError, match=r"b\.json is older"):
        sameval.score("grown")
    again = sameval.run(scenes.data(), compute, QUICK, output="grown")
    assert [a == b for a, b in zip(before, stamps(), strict=True)] == [True, False, True]
    assert counts(again) == counts(sameval.run(scenes.data(), compute, QUICK, output="fresh"))


def test_another_model_or_setting_is_refused_with_the_difference(scenes, compute, other_tiny, made):
    with pytest.raises(SamevalError, match=r"box_nms_thresh is 1.0 there, and 0.5 here"):
        sameval.run(scenes.data(), compute, replace(QUICK, box_nms_thresh=0.5), output="run")
    with pytest.raises(SamevalError, match="model_sha256"):
        sameval.run(scenes.data(), replace(compute, model=other_tiny), QUICK, output="run")
    with pytest.raises(SamevalError, match="kind"):
        sameval.score(data=scenes.data(), masks=scenes.root / "masks", output="run")
    assert counts(sameval.score("run")) == counts(made)


@pytest.mark.parametrize("name", ["masks/b.json", "run.json"])
def test_a_repeat_mends_what_a_power_cut_left(scenes, compute, made, tmp_path, graph_calls, name):
    (tmp_path / "run" / name).write_bytes(b"")
    with pytest.raises(SamevalError, match=r"json.*Repeat the command"):
        sameval.score("run")
    with pytest.raises(SamevalError, match=r"another way|other settings"):
        sameval.run(scenes.data(), compute, replace(QUICK, points_per_side=1), output="run")
    assert counts(sameval.run(scenes.data(), compute, QUICK, output="run")) == counts(made)
    assert graph_calls["encoder"] == (0 if name == "run.json" else 1)


def test_scoring_reads_the_ground_truth_as_it_is_now_and_says_so(scenes, made):
    save(scenes.root / "truth/a.png", grey(~scenes.truths["a"]))
    assert counts(now := sameval.score("run")) != counts(made)
    assert "ground truth of 1 images has changed" in now[0].notes[0]


def test_an_absent_setting_is_its_default(scenes, compute, made, tmp_path):
    record = json.loads((tmp_path / "run/run.json").read_text())
    del record["identity"]["crop_nms_thresh"]
    (tmp_path / "run/run.json").write_text(json.dumps(record))
    with pytest.raises(SamevalError, match=r"crop_nms_thresh is 0.7 there"):
        sameval.run(scenes.data(), compute, replace(QUICK, crop_nms_thresh=0.5), output="run")


@pytest.mark.parametrize("folder", ["truth", "photos"])
def test_other_data_never_takes_a_runs_place_but_moved_data_does(
    scenes, compute, made, tmp_path, folder
):
    copy = shutil.copytree(scenes.root, tmp_path / "copy")
    data = Data(images=copy / "photos", ground_truth=copy / "truth", limit=1)
    shutil.copy(copy / folder / "b.png", copy / folder / "c.png")
    with pytest.raises(SamevalError, match=r"(?s)another --output.*c\.png"):
        sameval.run(data, compute, QUICK, output="run")
    shutil.copy(scenes.root / folder / "c.png", copy / folder / "c.png")
    shutil.rmtree(scenes.root)
    sameval.run(data, compute, QUICK, output="run")
    assert counts(sameval.score("run")) == counts(made)


def test_two_detectors_never_blend(scenes, monkeypatch):
    scenes.score(limit=1, output="mine")
    first = counts(scenes.score(output="mine"))
    for name, truth in scenes.truths.items():
        save(scenes.root / f"guesses/{name}.png", grey(truth))
    with pytest.raises(SamevalError, match="earlier results"):
        scenes.score(limit=1, output="mine")
    assert counts(sameval.score("mine")) == first

    def write_only_a(store, pair, prediction, write=Store.write):
        if pair.photo.name != "a":
            raise KeyboardInterrupt
        write(store, pair, prediction)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", write_only_a)
        scenes.score(output="mine")
    with pytest.raises(SamevalError, match="older than its source"):
        sameval.score("mine")
    scenes.score(output="mine")
    assert sameval.score("mine")[0].rows[0].ber == 0


def test_a_kept_detector_stays_beside_the_threshold_with_its_settings(scenes, tmp_path):
    scenes.score(output="mine", cut_off=99, resize="pad")
    (result,) = sameval.score("mine", select="threshold")
    assert result.selections == [None, "threshold"]
    assert counts([result])[0] == scenes.expected()
    assert result.rows[0].settings == {"cut_off": 99, "resize": "pad"}
    sameval.report("mine", "report", select="threshold")
    summary = (tmp_path / "report/tables/summary.md").read_text()
    assert "| guesses |" in summary
    assert "| no model, threshold |" in summary
    with pytest.raises(SamevalError, match="cut_off is 99"):
        scenes.score(output="mine")


def test_a_sweep_shares_its_work_resumes_and_widens(scenes, compute, graph_calls):
    def sweep(**values):
        return sameval.run(scenes.data(), compute, QUICK, sweep=values, name="mine", output="sweep")

    sweep(box_nms_thresh=[0.3, 1])
    assert (graph_calls["encoder"], graph_calls["iou"]) == (3, 3)
    sweep(box_nms_thresh=[1, 0.3])
    assert graph_calls["encoder"] == 3
    results = sweep(box_nms_thresh=[0.3, 1], points_per_side=[1, 2])
    assert graph_calls["encoder"] == 6
    assert results[0].rows[0].run == "mine, points_per_side 1, box_nms_thresh 0.3"
    for result in results:
        alone = sameval.run(scenes.data(), compute, sameval.Settings(**result.rows[0].settings))
        assert counts([result]) == counts(alone)
    with pytest.raises(SamevalError, match="1,001 combinations"):
        sweep(min_mask_region_area=range(1001))


def test_several_models_each_take_their_familys_defaults(scenes, tiny, tiny2):
    options = ["--model", tiny, "--model", tiny2, "--points-per-side", 1, "--protocol", "standard"]
    rows = json.loads(cli("run", *scenes.options, *options, "--json").stdout)["results"]
    assert [row["settings"]["pred_iou_thresh"] for row in rows] == [0.88, 0.88, 0.8, 0.8]
    assert rows[0]["settings"].keys() == vars(QUICK).keys()


def test_several_datasets_share_an_output(scenes, compute, tmp_path):
    for old, new in [("photos", "InputImages"), ("truth", "GroundTruth")]:
        shutil.copytree(scenes.root / old, tmp_path / "data/UCF" / new)
    results = sameval.run(Data(["demo", "ucf"], limit=1), compute, QUICK, output="both")
    (tmp_path / "data").rename("moved")
    assert counts(sameval.score("both", Data(root="moved"))) == counts(results)


def test_an_output_that_cannot_be_used_is_refused_before_the_model_is_needed(scenes, compute):
    with pytest.raises(SamevalError, match="Cannot write"):
        sameval.run(scenes.data(), sameval.Compute("absent"), output=scenes.root / "photos/a.png/x")
    with pytest.raises(SamevalError, match="holds other files"):
        sameval.run(scenes.data(), compute, output=scenes.root / "photos")


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 3}, "Upgrade"), ({"images": 3}, "damaged")]
)
def test_a_newer_or_damaged_record_is_refused(tmp_path, change, message):
    file = shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(SamevalError, match=message):
        sameval.score("run")
