import shutil

import numpy as np
import pytest

import sameval
from sameval import Data, SamevalError
from sameval.data.datasets import find_datasets
from sameval.scoring.tables import comparison_tables
from support import Scenes, cli, counts


def lay_out(scenes, images, truth):
    shutil.copytree(scenes.root / "photos", images)
    shutil.copytree(scenes.root / "truth", images.with_name(truth))


@pytest.mark.parametrize(
    ("name", "split", "images", "truth"),
    [
        ("sbu", "test", "SBU-shadow/SBU-Test/ShadowImages", "ShadowMasks"),
        ("sbu", "test", "SBU-shadow/SBU-shadow/SBU-Test/images", "labels"),
        ("sbu", "train", "SBU-shadow/SBUTrain4KRecoveredSmall/ShadowImages", "ShadowMasks"),
        ("ucf", "test", "ucf/InputImages", "GroundTruth"),
        ("istd", "test", "ISTD_Dataset/test/test_A", "test_B"),
        ("istd", "train", "ISTD_Dataset/train/train_A", "train_B"),
        ("cuhk", "test", "merged_cuhk/image", "mask"),
    ],
)
def test_layouts(scenes, tmp_path, monkeypatch, name, split, images, truth):
    lay_out(scenes, tmp_path / "data" / images, truth)
    assert find_datasets(Data(name, split=split))[0].names == ["a", "b", "c"]
    monkeypatch.setenv("SAMEVAL_DATA", str((tmp_path / "data" / images).parent))
    assert find_datasets(Data(name, split=split, limit=2))[0].names == ["a", "b"]


def test_missing_data_says_where_to_get_and_put_it():
    with pytest.raises(SamevalError, match=r"(?s)stonybrook.*data.SBU-shadow.SBU-Test"):
        find_datasets("sbu")


@pytest.mark.parametrize("copies", [("one", "two"), ("Polyps", "shadows/UCF")])
def test_two_copies_are_ambiguous_at_any_depth(scenes, tmp_path, copies):
    for copy in copies:
        lay_out(scenes, tmp_path / "data" / copy / "InputImages", "GroundTruth")
    with pytest.raises(SamevalError, match="found twice"):
        find_datasets("ucf")


def test_the_path_in_use_is_printed_and_a_link_is_no_second_copy(scenes, tmp_path):
    lay_out(scenes, tmp_path / "data/deep/UCF/InputImages", "GroundTruth")
    (tmp_path / "data/link").symlink_to(tmp_path / "data/deep/UCF")
    assert (
        f"UCF: {tmp_path}/data/" in cli("score", "--dataset", "ucf", "--select", "threshold").stderr
    )


@pytest.mark.parametrize("name", ["sbu", "sbu-refined"])
def test_refined_labels_are_never_ranked_with_the_original_ones(tmp_path, name):
    scenes = Scenes(tmp_path / "set", map(str, range(638)), (8, 9))
    lay_out(scenes, tmp_path / "data/SBU-refined/SBUTestNew/ShadowImages", "ShadowMasks")
    results = sameval.score(data=name, select="threshold")
    assert (results[0].rows[0].dataset, results[0].whole) == ("sbu-refined", True)
    assert comparison_tables(results) == []


def test_cuhk_is_reported_whole_and_by_subsets_whose_stems_repeat(scenes, tmp_path):
    subsets = ["ADE", "KITTI", "MAP", "USR", "WEB"]
    for name in subsets:
        lay_out(scenes, tmp_path / f"data/CUHKshadow/test/shadow_{name}", f"mask_{name}")
        shutil.copytree(scenes.root / "guesses", tmp_path / f"guesses/shadow_{name}")
    results = sameval.score(data="cuhk", predictions="guesses", output="kept")
    assert [row.subset for row in results[0].rows] == [None, *subsets] * 2
    assert counts(results)[:2] == [tuple(5 * np.array(scenes.expected())), scenes.expected()]
    assert counts(sameval.score("kept")) == counts(results)

    (tmp_path / "test.txt").write_text("test/shadow_MAP/b.png test/mask_MAP/b.png\n")
    assert find_datasets(Data("cuhk", list_file="test.txt"))[0].names == ["MAP/b"]
    with pytest.raises(SamevalError, match="several subsets"):
        sameval.score(data="cuhk", predictions=scenes.root / "guesses")
    shutil.copytree(scenes.root / "truth", tmp_path / "guesses/gt_ADE")
    with pytest.raises(SamevalError, match=r"gt_ADE and .*shadow_ADE"):
        sameval.score(data="cuhk", predictions="guesses")


def test_the_demo_is_labelled_synthetic_and_has_dark_shadows():
    (result,) = sameval.score(data="demo", select="threshold")
    assert "synthetic" in result.about.dataset_title
    assert result.rows[0].shadow_error < 5
