"""The machinery of the papers' experiments, on tiny models."""

import importlib
import tomllib
from pathlib import Path

import pytest
from tiny import CHINESE, dialogues

import rejoinder
from rejoinder.labeling.cache import cache_folder
from rejoinder.recipe import load_recipe

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(EXPERIMENTS)
    return importlib.import_module


def test_every_published_row_has_a_system_with_a_valid_recipe(module):
    published = tomllib.loads((EXPERIMENTS / "published.toml").read_text())
    known = {"comif": module("comif").systems("llama", "comet", True), "kat": module("kat").systems(None)}
    for paper, systems in known.items():
        assert {name for table in published[paper] for name in table["rows"]} == set(systems)
        assert all(load_recipe(system.recipe, system.settings) for system in systems.values())


def test_finished_rows_are_kept_and_tabled_beside_the_papers(module, tiny, tmp_path, monkeypatch):
    running, settings = module("running"), tiny.settings("bert", training__epochs=1, training__clean=False)
    systems = {name: running.System(name, settings, "a tiny BERT") for name in ("cdial-gpt", "kat")}
    data = running.Data(
        "talks", "talks.jsonl", dialogues(10, CHINESE), {"dailydialog": dialogues(3, CHINESE)}
    )

    def run(*options):
        folders = ["--results", str(tmp_path / "results"), "--models", str(tmp_path / "models")]
        experiment = running.Experiment("kat", running.parser("").parse_args([*folders, *options]), 3)
        experiment.run([(data, systems)])
        return experiment

    assert run("--only", "kat").result("dailydialog", "cdial-gpt") is None
    experiment = run()
    monkeypatch.setattr(rejoinder, "evaluate", lambda *_, **__: pytest.fail("A finished row ran again."))
    run()
    with pytest.raises(rejoinder.RejoinderError, match="other settings"):
        run("--examples", "2")
    with pytest.raises(rejoinder.RejoinderError, match="Did you mean 'kat'"):
        run("--only", "kats")

    tables = module("tables").write_tables(experiment, [*systems, "transformer-ed"])
    lines = tables.read_text(encoding="utf-8").splitlines()
    row = next(line for line in lines if line.startswith("| `kat`"))
    ours, theirs = (
        experiment.result("dailydialog", n)["figures"]["bleu1"]["value"] for n in ("kat", "cdial-gpt")
    )
    assert all(part in row for part in ("a tiny BERT", f"{ours:.2f} [", f"Δ {ours - theirs:+.2f}", "*28.78*"))
    assert any(line.startswith("Trained on `talks.jsonl`, of 10 dialogues") for line in lines)
    assert "not run" in next(line for line in lines if line.startswith("| `transformer-ed`"))
    assert not any(line.startswith("| `cdial-gpt2`") for line in lines)
    assert lines[-1] == "Not run."


def test_no_row_profits_from_what_another_has_labelled(module, tmp_path, monkeypatch):
    running, found = module("running"), []

    def fit(*_, **__):
        found.append(list(cache_folder().iterdir()))
        (cache_folder() / "vectors").touch()

    monkeypatch.setattr(rejoinder, "fit", fit)
    monkeypatch.setattr(running.Experiment, "_scored", lambda *_: {})
    usual = cache_folder()
    arguments = running.parser("").parse_args(["--results", str(tmp_path), "--models", str(tmp_path)])
    systems = {name: running.System(name) for name in ("comif", "comif-no-topic")}
    data = running.Data("spc", "train.csv", dialogues(2), {"spc": []})
    running.Experiment("comif", arguments, 1).run([(data, systems)])
    assert (found, cache_folder()) == ([[], []], usual)


@pytest.mark.parametrize(
    ("curve", "rival", "verdict"),
    [
        ([9, 5.2, 5, 5.1, 5], [9, 5.1, 6], ["settled at 1", "level at 2"]),
        ([9, 7, 5], [9, 4], ["not settled", "never level"]),
        ([9, 7, 5, 5.1], [], ["not settled"]),
        ([9, 5], [9, 6], []),
    ],
)
def test_convergence_is_not_claimed_for_a_run_that_is_still_improving(module, curve, rival, verdict):
    assert list(module("tables").convergence(list(enumerate(curve)), list(enumerate(rival)))) == verdict
