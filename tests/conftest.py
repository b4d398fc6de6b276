import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from safetensors.numpy import save_file

import sameval
from sameval.inference.session import Session
from support import SHARED, TINY_HIERA, Scenes, tiny_weights

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, suppress_health_check=HealthCheck
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMEVAL_HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("SAMEVAL_DATA", raising=False)
        patch.setenv("SAMEVAL_CACHE_GB", "0")
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    save_file(tiny_weights(), path)
    return path


@pytest.fixture(scope="session")
def tiny(checkpoint, tmp_path_factory):
    """The folder of a SAM with random weights and a very small encoder."""
    return sameval.export(checkpoint=checkpoint, output=tmp_path_factory.mktemp("tiny")).folder


@pytest.fixture(scope="session")
def other_tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    save_file(tiny_weights(seed=1), folder / "other.safetensors")
    return sameval.export(checkpoint=folder / "other.safetensors", output=folder / "model").folder


@pytest.fixture(scope="session")
def tiny2(tmp_path_factory):
    """The same for SAM 2."""
    folder = tmp_path_factory.mktemp("tiny2")
    save_file(tiny_weights(architecture=TINY_HIERA), folder / "tiny2.safetensors")
    return sameval.export(checkpoint=folder / "tiny2.safetensors", output=folder / "model").folder


@pytest.fixture(scope="session")
def model2(tiny2):
    return sameval.load_model(tiny2, device="cpu")


@pytest.fixture
def graph_calls(monkeypatch):
    """How often each graph has run in this process, by the name of its first output."""
    calls, run = Counter(), Session.run

    def counted(session, *arguments, **named):
        calls["encoder" if "image" in session.inputs else session.outputs[0]] += 1
        return run(session, *arguments, **named)

    monkeypatch.setattr(Session, "run", counted)
    return calls


@pytest.fixture(scope="session")
def model(tiny):
    return sameval.load_model(tiny, device="cpu")


@pytest.fixture
def compute(tiny):
    return sameval.Compute(model=tiny, device="cpu")


@pytest.fixture
def scenes(tmp_path):
    return Scenes(tmp_path / "set")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real test sets and Meta's outputs in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def case(shared):
    return lambda name: json.loads((shared / "reference/cases" / f"{name}.json").read_text())
