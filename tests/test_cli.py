import json
import subprocess
import sys
from importlib import resources

import pytest
from typer.testing import CliRunner

import sameval
from sameval import diagnosis
from sameval.cli import app
from support import QUICK_OPTIONS, cli


@pytest.mark.parametrize("command", [info.callback.__name__ for info in app.registered_commands])
def test_each_help_has_an_example(command):
    assert f"Example: sameval {command}" in CliRunner().invoke(app, [command, "--help"]).output


def test_the_help_lists_the_selections():
    assert "threshold," in CliRunner().invoke(app, ["report", "--help"]).output


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("cli", {"numpy", "onnxruntime", "cv2"}),
        ("runs.rescore", {"onnx"}),
        ("reporting.page", {"onnx"}),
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
        ("run --dataset demo --precision int8", "--precision"),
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
    assert all(word in said for word in ("CPUExecutionProvider", "would use", "elsewhere"))
    monkeypatch.setattr(diagnosis, "versions", lambda: {"onnxruntime": "1", "onnxruntime-gpu": "1"})
    assert "pip uninstall" in diagnosis.diagnose(sameval.Data())["Clash"]
