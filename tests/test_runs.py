import json
import shutil
from dataclasses import replace

import pytest

import sameval
from sameval import Data, SamevalError
from support import FIXTURES, QUICK, QUICK_OPTIONS, cli, counts, grey, printed_counts, save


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


def test_a_damaged_mask_file_is_named_with_its_mend(scenes, compute, made, tmp_path):
    file = tmp_path / "run/masks/b.json"
    file.write_text(file.read_text()[:99])
    with pytest.raises(SamevalError, match=r"b\.json.*Delete it"):
        sameval.run(scenes.data(), compute, QUICK, output="run")
    file.unlink()
    with pytest.raises(SamevalError, match=r"b\.json is missing"):
        sameval.score("run")
    assert counts(sameval.run(scenes.data(), compute, QUICK, output="run")) == counts(made)


def test_scoring_reads_the_ground_truth_as_it_is_now(scenes, made):
    save(scenes.root / "truth/a.png", grey(~scenes.truths["a"]))
    assert counts(sameval.score("run")) != counts(made)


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
    ("change", "message"), [({"format_version": 2}, "Upgrade"), ({"images": 3}, "damaged")]
)
def test_a_newer_or_damaged_record_is_refused(tmp_path, change, message):
    file = shutil.copytree(FIXTURES / "format-1/run", tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(SamevalError, match=message):
        sameval.score("run")


def test_a_run_of_format_1_still_opens():
    """Never regenerate this fixture: it stands for the runs that users have stored."""
    stored = FIXTURES / "format-1"
    options = ["--images", stored / "photos", "--ground-truth", stored / "truth", "--json"]
    assert cli("score", stored / "run", *options).stdout == (stored / "score.json").read_text()
    assert printed_counts((stored / "score.json").read_text())[0][0] > 0
