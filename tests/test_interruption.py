"""Killed, starved of disk or raced, the same command ends as an unbroken one does."""

import resource
import signal
import time
from pathlib import Path

import pytest

import sameval
from sameval_models.storage import locked
from support import QUICK, QUICK_OPTIONS, Scenes, cli, contents, counts, start, wait_for

SIGNALS = [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL]


@pytest.fixture
def many(tmp_path):
    return Scenes(tmp_path / "many", [f"{index:02}" for index in range(12)])


def interrupt(command, progress, random):
    """Stop the command once with each signal, each time a little after it got further."""
    for number in SIGNALS:
        before, process = progress(), start(*command)
        wait_for(lambda before=before: progress() > before)
        time.sleep(random.uniform(0, 0.05))
        process.send_signal(number)
        _, said = process.communicate(timeout=60)
        assert process.returncode in (130, -signal.SIGKILL)
        assert "Traceback" not in said


def fill_disk(command, size):
    """Writes fail part of the way through a file, as on a full disk."""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))  # noqa: E731
    assert "File too large" in cli(*command, fails=True, preexec_fn=limit).stderr


def test_run(many, tiny, compute, random):
    command = ["run", *many.options, "--model", tiny, *QUICK_OPTIONS, "--output", "run"]
    for size in (100, 2000):
        fill_disk(command, size)
    interrupt(command, lambda: len(list(Path("run/masks").glob("*.json"))), random)
    cli(*command)
    assert counts(sameval.score("run")) == counts(sameval.run(many.data(), compute, QUICK))


@pytest.mark.parametrize("rle", [False, True])
def test_generate(many, tiny, compute, random, rle):
    photos = many.root / "photos"
    command = ["generate", "--input", photos, "--model", tiny, *QUICK_OPTIONS, "--output", "out"]
    command += ["--convert-to-rle"] * rle
    fill_disk(command, 700)
    interrupt(command, lambda: len(list(Path("out").glob("[0-9]*"))), random)
    cli(*command)
    sameval.generate(photos, "unbroken", compute, QUICK, convert_to_rle=rle)
    assert contents(Path("out")) == contents(Path("unbroken"))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, "full disk"])
def test_export(checkpoint, tiny, stop):
    command = ["export", "--checkpoint", checkpoint, "--output", "model"]
    if stop == "full disk":
        fill_disk(command, 10**6)
    else:
        process = start(*command)
        wait_for(Path("model/weights.bin").exists)
        process.send_signal(stop)
        process.communicate()
    assert not Path("model/manifest.json").exists()
    cli(*command)
    assert contents(Path("model")) == contents(tiny)


def test_two_exports_at_once(checkpoint, tiny):
    processes = [start("export", "--checkpoint", checkpoint, "--output", "model") for _ in range(2)]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    assert contents(Path("model")) == contents(tiny)


def test_a_second_process_is_kept_out_of_a_run(scenes, tiny):
    with locked(Path("run"), wait=False):
        done = cli("run", *scenes.options, "--model", tiny, "--output", "run", fails=True)
    assert "Another sameval process" in done.stderr
    assert contents(Path("run")) == {}
