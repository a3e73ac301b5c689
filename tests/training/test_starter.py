"""Training that begins from the starter, with a tiny model in its place."""

import pytest
import torch
from safetensors.torch import load_file
from tiny import CHINESE, dialogue, dialogues

import rejoinder
from rejoinder.info import STARTER, WEIGHTS_FILE, read_info
from rejoinder.model.storage import copy_weights, save_model
from rejoinder.recipe import load_recipe
from rejoinder.training import continuing

WITH_ACT = [{"name": name} for name in ("persona", "emotion", "topic", "act")]


@pytest.fixture
def begun(tiny, tmp_path, monkeypatch):
    """Trains too slowly to move a weight. Gives the record, and the share of the starter's tensors kept."""
    info, network = tiny.network()
    info.training.seen = ["earlier"]
    save_model(tmp_path / "starter", info, weights := copy_weights(network))
    monkeypatch.setattr(continuing, "STARTER", tmp_path / "starter")

    def train(talks, bare=False, **changes):
        rates = {
            "training__starter": True,
            "training__learning_rate": 1e-12,
            "training__stage_learning_rate": 1e-12,
        }
        rejoinder.fit(talks, tmp_path / "m", settings=tiny.settings(**rates, **changes), steps=1, bare=bare)
        own = load_file(tmp_path / "m" / WEIGHTS_FILE)
        parts = [(own[name][tuple(map(slice, w.shape))], w) for name, w in weights.items()]
        return read_info(tmp_path / "m"), sum(
            a.shape == b.shape and torch.allclose(a, b) for a, b in parts
        ) / len(parts)

    return train


def test_new_labels_and_factors_extend_the_starters(begun):
    talk = dialogue(4)
    for message, emotion in zip(talk.messages, ["happiness", "awe", "joy", "joy"], strict=True):
        message.labels |= {"emotion": [emotion], "topic": ["kiln"], "act": ["inform"]}
    info, kept = begun([talk], factors=WITH_ACT)
    assert kept == 1
    assert info.classes["emotion"] == ["caring", "curiosity", "joy", "neutral", "sadness", "awe"]
    assert info.classes["topic"][-1] == "kiln" and info.training.inherited == ["earlier"]
    assert info.recipe.directed_factors == ["emotion", "topic", "act"]


@pytest.mark.parametrize("options", [{"bare": True}, {"backbone__lora_rank": 4}])
def test_bare_or_another_adapter_starts_from_the_backbone(begun, options):
    info, kept = begun(dialogues(2), **options)
    assert (kept, info.training.inherited, info.recipe.training.starter) == (0, [], False)


def test_directed_versions_bring_their_labels_or_are_reported(begun, capsys):
    talk = dialogue(2)
    plans = [{"emotion": "happiness"}, {"emotion": "awe"}, {"emotoin": "joy"}]
    talk.messages[1].directed = tuple(rejoinder.Directed("Yes.", plan) for plan in plans)
    talk.messages[0].directed = talk.messages[1].directed[:1]
    talk.messages[0].learnt = False
    info, _ = begun([talk])
    assert "awe" in info.classes["emotion"] and "happiness" not in info.classes["emotion"]
    notes = capsys.readouterr().err
    assert "cannot be directed by" in notes and "turn is not learnt" in notes
    assert talk.messages[1].directed[0].plan == {"emotion": "happiness"}


def test_the_packaged_starter_is_small_and_fits_the_default_recipe():
    recipe, own = load_recipe("default"), read_info(STARTER).recipe
    assert sum(path.stat().st_size for path in STARTER.iterdir()) <= 15_000_000
    assert continuing.resolved(recipe, bare=False)[1] == STARTER
    assert (own.factors, own.graph) == (recipe.factors, recipe.graph)
    assert own.decoding == recipe.decoding.but(strength=2.5)


def test_a_run_continues_from_a_named_model_with_its_recipe(tiny, tmp_path):
    info, network = tiny.network("kat", "bert", training__clean=False)
    info.training.seen = ["earlier"]
    save_model(tmp_path / "parent", info, weights := copy_weights(network))
    talks, parent = dialogues(2, CHINESE), tmp_path / "parent"
    rejoinder.fit(talks, tmp_path / "m", parent=parent, settings={"training.learning_rate": 1e-12}, steps=1)
    own = load_file(tmp_path / "m" / WEIGHTS_FILE)
    assert all(torch.allclose(own[name], w) for name, w in weights.items())
    assert read_info(tmp_path / "m").training.inherited == ["earlier"]
    for options, cause in [({"recipe": "plain"}, "another backbone"), ({"bare": True}, "one of the two")]:
        with pytest.raises(rejoinder.RejoinderError, match=cause):
            rejoinder.fit(talks, tmp_path / "other", parent=parent, **options)
