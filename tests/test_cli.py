import json
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sameval
from sameval.cli import app
from sameval.commands import doctor
from support import QUICK, QUICK_OPTIONS, Scenes, cli


@pytest.mark.parametrize("command", [info.callback.__name__ for info in app.registered_commands])
def test_each_help_has_an_example(command):
    said = CliRunner().invoke(app, [command, "--help"]).output
    assert f"Example: sameval {command}" in said
    assert not re.search(r"[<{}]|\.\.\.\]?\.\.\.", said)


def test_the_help_lists_the_selections():
    assert "threshold," in CliRunner().invoke(app, ["report", "--help"]).output


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli", {"numpy", "onnxruntime", "cv2"}),
        ("commands.score", {"onnx"}),
        ("commands.report", {"onnx"}),
    ],
)
def test_commands_start_without_libraries_that_they_do_not_need(module, heavy):
    code = f"import sys, sameval.{module}; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_is_there_and_typed():
    assert all(callable(getattr(sameval, name)) for name in sameval.__all__)
    for package in ("sameval", "sameval_exporter", "sameval_models"):
        assert resources.files(package).joinpath("py.typed").is_file()


def test_version_and_completion(monkeypatch):
    assert cli("--version").stdout == f"sameval {sameval.__version__}\n"
    monkeypatch.setenv("_SAMEVAL_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "sameval run --points-per-s")
    monkeypatch.setenv("COMP_CWORD", "2")
    assert cli().stdout.split() == ["--points-per-side"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("run", "--dataset"),
        ("run --dataset nope", "--dataset"),
        ("run --dataset ucf --split train", "--split"),
        ("run --dataset demo --limit 0", "--limit"),
        ("run --dataset demo --select best", "--select"),
        ("run --dataset demo --select head", "--head"),
        ("run --dataset demo --device gpu", "--device"),
        ("run --dataset demo --precision int4", "--precision"),
        ("run --dataset demo --precision int8 --device cuda", "not int8"),
        ("run --dataset ufc", "Did you mean ucf?"),
        ("run --dataset demo --model sam2.1_hiera_tin", "Did you mean sam2.1_hiera_tiny?"),
        ("run --dataset demo --measure f", "--measure"),
        ("run --dataset demo --clicks 0", "--clicks"),
        ("run --dataset demo --sweep pred_iou_thresh", "NAME="),
        ("run --dataset demo --sweep pred_iou=0.5", "Did you mean pred_iou_thresh?"),
        ("run --dataset demo --sweep points_per_side=2.5", "whole number"),
        ("run --dataset demo --sweep points_per_side=2 --select box", "--sweep"),
        ("run --dataset sbu --split train", "SBUTrain4KRecoveredSmall"),
        ("generate --input x --output y --point-grids absent", "--point-grids"),
        ("run --dataset demo --model vit_x", "--model"),
        ("run --dataset demo --checkpoint absent.pth", "absent.pth"),
        ("run --dataset demo --scheduler nonsense://x", "--scheduler"),
        ("run --images photos", "--ground-truth"),
        ("score absent", "absent"),
        ("score --dataset demo", "--masks"),
        ("generate --input absent --output out", "absent"),
        ("export vit_x", "vit_x"),
    ],
)
def test_bad_input_is_named(arguments, named):
    assert named in cli(*arguments.split(), fails=True).stderr


def test_several_runs_end_with_one_table_of_them_all(scenes, compute):
    (own,) = sameval.run(scenes.data(), compute, QUICK, select="iou", name="a", output="a")
    maps = scenes.score(select="threshold", name="b", output="b")
    assert "All runs" not in cli("score", "a").stdout
    heading, _, first, second, note = (
        cli("score", "a", "b").stdout.split("the standard protocol\n")[-1].strip().splitlines()
    )
    bers = [f"{row.ber:.2f}" for row in [own.rows[0], *maps[0].rows[:2]]]
    assert heading.split()[3:] == ["iou", "prediction", "threshold"]
    assert first.split()[1:] == ["a", "3", bers[0], "-", "-"]
    assert second.split()[1:] == ["b", "3", "-", *bers[1:]]
    assert note == "Oracles, which look at the ground truth: iou."


def test_bench(tiny):
    timing = json.loads(
        cli("bench", "--model", tiny, *QUICK_OPTIONS, "--limit", 2, "--json").stdout
    )
    stages = timing["stages"]
    assert list(stages) == ["read", "encode", "decode", "filter", "total"]
    assert all(
        0 < stage["median"] <= stage["p95"] <= stages["total"]["p95"] for stage in stages.values()
    )
    assert timing["images"] == 2
    assert timing["peak_memory_mb"] > 10


def test_doctor(monkeypatch):
    said = cli("doctor", "--root", "elsewhere").stdout
    assert all(
        word in said
        for word in ("CPUExecutionProvider", "would use", "elsewhere", "SAMEVAL_CACHE_GB")
    )
    monkeypatch.setattr(doctor, "versions", lambda: {"onnxruntime": "1", "onnxruntime-gpu": "1"})
    assert "pip uninstall" in doctor.diagnose(sameval.Data())["Clash"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: sameval.Data("demo", limit="3"),
        lambda: sameval.Data(7),
        lambda: sameval.Compute(workers=1.5),
        lambda: sameval.Settings(points_per_side="8"),
        lambda: sameval.run("demo", "vit_b"),
        lambda: sameval.run("demo", settings={"points_per_side": 8}),
        lambda: sameval.run("demo", selekt="iou"),
        lambda: sameval.run("demo", sweep={"pred_iou_thresh": 0.5}),
        lambda: sameval.score(3),
        lambda: sameval.score([None]),
        lambda: sameval.report("run", None),
        lambda: sameval.generate("a", "b", progress=True),
        lambda: sameval.load_model(device=0),
        lambda: sameval.MaskGenerator("vit_b"),
        lambda: sameval.Predictor(None),
        lambda: sameval.score_arrays(1, 2),
    ],
)
def test_wrong_types_are_named(call):
    with pytest.raises(sameval.SamevalError, match=r"must be|Did you mean select"):
        call()


def test_many_faults_of_a_kind_are_summarised_and_names_cannot_move_the_cursor(tmp_path):
    scenes = Scenes(tmp_path / "set", ["\x1b[2J", *(f"n{i}" for i in range(40))])
    for name in scenes.names[:-1]:
        (scenes.root / f"guesses/{name}.png").unlink()
    (scenes.root / "guesses/n39.png").write_text("no")
    said = cli(
        "score", *scenes.options, "--predictions", scenes.root / "guesses", fails=True
    ).stderr
    assert len(said.splitlines()) == 6
    assert all(text in said for text in ("37 more", "n39.png cannot be read", r"\x1b[2J"))
    assert "\x1b" not in said


def test_maps_given_as_masks_are_sent_to_the_right_option(scenes):
    done = cli("score", *scenes.options, "--masks", scenes.root / "guesses", fails=True)
    assert "--predictions" in done.stderr


def test_each_folder_imports_only_those_above_it():
    order = ["core", "data", "inference", "methods", "store", "work", "scoring", "reporting"]
    order += ["commands", "cli"]
    for place, folder in enumerate(order):
        for path in Path(sameval.__file__).with_name(folder).rglob("*.py"):
            used = set(re.findall(r"from sameval\.(\w+)", path.read_text()))
            assert used <= set(order[: place + 1]), path
