import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import distributed
import psutil
import pytest

import sameval
from sameval.inference.providers import CPU, CUDA, PROVIDERS
from sameval.work import cluster as on_cluster
from support import (
    QUICK,
    QUICK_OPTIONS,
    Scenes,
    cli,
    contents,
    counts,
    printed_counts,
    start,
    wait_for,
)


@pytest.fixture
def many(tmp_path):
    return Scenes(tmp_path / "many", [f"{index:02}" for index in range(16)])


@pytest.fixture
def alone(many, compute):
    return counts(sameval.run(many.data(), compute, QUICK, output="alone"))


def stored():
    return len(list(Path("run/masks").glob("*.json")))


def test_a_killed_run_goes_on_with_other_workers_and_leaves_no_process(many, tiny, alone):
    command = ["run", *many.options, "--model", tiny, *QUICK_OPTIONS, "--output", "run", "--json"]
    process = start(*command, "--workers", 3)
    wait_for(stored)
    children = psutil.Process(process.pid).children()
    assert len(children) >= 3
    process.kill()
    process.communicate(timeout=60)  # Returns once the children have closed their pipes too.
    assert stored() < 16
    done = cli(*command, "--device", "cpu", "--device", "auto")
    assert "2 workers" in done.stderr
    assert printed_counts(done.stdout) == alone


def test_generate_with_workers(scenes, compute):
    for workers in (1, 2):
        sameval.generate(
            scenes.root / "photos", str(workers), replace(compute, workers=workers), QUICK
        )
    assert contents(Path("1")) == contents(Path("2"))


def test_prompts_with_workers(scenes, compute):
    first, second = (
        sameval.run(
            scenes.data(), replace(compute, workers=n), select=["box", "click"], output=str(n)
        )
        for n in (1, 2)
    )
    assert counts(first) == counts(second)


def test_the_gpus_batches_and_overlap_give_the_same_counts(many, compute, alone, monkeypatch):
    monkeypatch.setitem(PROVIDERS, "cpu", replace(CPU, batching=CUDA.batching))
    assert counts(sameval.run(many.data(), compute, QUICK, output="run")) == alone


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback, each in its own folder with its own cache."""
    processes = []

    def dask(name, *arguments):
        (tmp_path / name).mkdir()
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        environment = os.environ | {"SAMEVAL_HOME": str(tmp_path / name / "cache")}
        processes.append(subprocess.Popen(command, cwd=tmp_path / name, env=environment))
        return processes[-1]

    file = tmp_path / "scheduler.json"
    try:
        dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        options = ["worker", address, "--nthreads", "1", "--no-nanny"]
        yield address, [dask(name, *options) for name in ("one", "two")], processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_survives_the_loss_of_a_worker(cluster, many, tiny, alone, tmp_path):
    address, workers, _ = cluster
    options = ["--model", tiny, *QUICK_OPTIONS, "--output", "run", "--json", "--scheduler", address]
    process = start("run", *many.options, *options)
    wait_for(lambda: stored() and len(list(tmp_path.glob("*/cache/models/*/manifest.json"))) == 2)
    workers[0].kill()
    assert stored() < 16
    printed, said = process.communicate(timeout=120)
    assert process.returncode == 0, said
    assert printed_counts(printed) == alone
    assert said.count("Sending the model") == 2
    (place,) = json.loads(Path("run/run.json").read_text())["environments"]
    assert (place["device"], place["threads"]) == ("cpu", "1")


def test_a_dead_scheduler_is_named_without_a_traceback(cluster, many, tiny):
    address, _, scheduler = cluster
    options = ["--model", tiny, *QUICK_OPTIONS, "--output", "run", "--scheduler", address]
    process = start("run", *many.options, *options)
    wait_for(stored)
    scheduler.kill()
    _, said = process.communicate(timeout=120)
    assert process.returncode == 1
    assert "--scheduler is gone" in said
    assert "Traceback" not in said


def test_a_cluster_over_tls_keeps_two_images_in_flight_as_on_a_gpu(
    many, compute, alone, monkeypatch
):
    security = distributed.Security.temporary()
    Path("ca").write_text(security.tls_ca_file)
    Path("key").write_text(security.tls_client_key)
    monkeypatch.setitem(PROVIDERS, "cpu", replace(CPU, batching=CUDA.batching))
    running, peaks = [], []

    def watched(*arguments, work=on_cluster.work):
        running.append(None)
        peaks.append(len(running))
        try:
            return work(*arguments)
        finally:
            running.pop()

    monkeypatch.setattr(on_cluster, "work", watched)
    place = {"host": "127.0.0.1", "protocol": "tls", "dashboard_address": "127.0.0.1:0"}
    size = {"n_workers": 1, "threads_per_worker": 1, "processes": False}
    with distributed.LocalCluster(**place, **size, security=security) as local:
        tls = {"tls_ca_file": "ca", "tls_cert": "ca", "tls_key": "key"}
        remote = replace(compute, scheduler=local.scheduler_address, **tls)
        assert counts(sameval.run(many.data(), remote, QUICK, output="run")) == alone
    assert max(peaks) == 2
