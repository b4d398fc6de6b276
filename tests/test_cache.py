import resource
import stat
from dataclasses import replace

import pytest

import sameval
from sameval import SamevalError
from sameval.inference.cache import EmbeddingCache
from support import QUICK, QUICK_OPTIONS, cli, counts, printed_counts


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEVAL_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SAMEVAL_CACHE_GB")
    return EmbeddingCache()


def test_every_command_shares_one_encoding(scenes, compute, cache, graph_calls):
    photos = scenes.root / "photos"
    first = sameval.run(scenes.data(), compute, QUICK, output="one")
    assert counts(sameval.run(scenes.data(), compute, QUICK, output="two")) == counts(first)
    sameval.generate(photos, "masks", compute, QUICK)
    sameval.detect(photos, "found", sameval.fit(scenes.data(), "head.onnx", compute), compute)
    sameval.segment(photos / "a.png", "mask.png", compute, points=[(3, 4)])
    assert graph_calls["encoder"] == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in cache.folder.iterdir()} == {0o600}
    assert f"{cache.size() / 1e9:.2f} GB" in cli("doctor").stdout
    sameval.bench(photos / "a.png", compute, QUICK, warmup=0)
    assert graph_calls["encoder"] == 4


def test_crops_weights_and_precision_have_their_own_entries(
    scenes, compute, other_tiny, graph_calls
):
    data, cropped = scenes.data(limit=1), replace(QUICK, crop_n_layers=1)
    for output in ("one", "two"):
        sameval.run(data, compute, cropped, output=output)
    assert graph_calls["encoder"] == 5
    for other in (replace(compute, model=other_tiny), replace(compute, precision="fp16")):
        sameval.run(data, other, QUICK)
    assert graph_calls["encoder"] == 7


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:999], lambda b: b[:999] + b"oops" + b[1003:]]
)
def test_damage_costs_only_time(scenes, compute, cache, graph_calls, damage):
    first = sameval.run(scenes.data(limit=1), compute, QUICK, output="one")
    for path in cache.folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert counts(sameval.run(scenes.data(limit=1), compute, QUICK, output="two")) == counts(first)
    assert graph_calls["encoder"] == 2


def test_a_full_disk_costs_only_time(scenes, compute, cache):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))

    done = cli(
        "run", *scenes.options, "--model", compute.model, *QUICK_OPTIONS, "--json", preexec_fn=limit
    )
    assert cache.size() == 0
    assert printed_counts(done.stdout) == counts(
        sameval.run(scenes.data(), compute, QUICK, output="x")
    )


def test_the_oldest_go_first(scenes, tiny, cache, monkeypatch, graph_calls):
    monkeypatch.setenv("SAMEVAL_CACHE_GB", "0.009")  # Two embeddings.
    model = sameval.load_model(tiny, device="cpu", cache=True)
    for name in "abacab":
        model.embed(scenes.photos[name])
    assert graph_calls["encoder"] == 4
    assert 0 < cache.size() <= 9e6


def test_zero_turns_it_off_and_nonsense_is_named(scenes, compute, cache, monkeypatch):
    monkeypatch.setenv("SAMEVAL_CACHE_GB", "0")
    sameval.run(scenes.data(limit=1), compute, QUICK)
    assert not cache.folder.exists()
    monkeypatch.setenv("SAMEVAL_CACHE_GB", "lots")
    with pytest.raises(SamevalError, match="SAMEVAL_CACHE_GB"):
        sameval.run(scenes.data(), compute, QUICK)
