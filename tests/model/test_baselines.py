"""The papers' baselines: each one's own mechanism, and what they all owe to the common interface."""

from dataclasses import replace

import pytest
import torch
from tiny import CHINESE, ENGLISH, as_model, dialogue
from transformers import AutoTokenizer, T5Config, T5Model

import rejoinder
from rejoinder import Message, Persona, RejoinderError
from rejoinder.baselines.empsoa import links
from rejoinder.baselines.layers import OTHER, SELF
from rejoinder.baselines.paa import balance
from rejoinder.decoding.types import Request
from rejoinder.labeling import Labeller
from rejoinder.recipe import load_recipe
from rejoinder.training.baseline_objective import BaselineObjective, rarity
from rejoinder.training.objective import Objective

SMALL = {"backbone__scratch": {"layers": 1, "width": 32, "heads": 2}}
SYSTEMS = {
    "paa": ("gpt2", {"baseline__layers": 1}),
    "empsoa": ("gpt2", SMALL),
    "llama-prompt": ("llama", {}),
    "llama-lora": ("llama", {}),
    "transformer-ed": ("bert", SMALL),
    "transformer-dec": ("bert", SMALL),
}


@pytest.fixture(autouse=True)
def _known_labels(monkeypatch):
    """In place of the labellers, which would be downloaded."""
    known = {text: {"emotion": [emotion], "topic": [topic]} for text, emotion, topic in ENGLISH}
    monkeypatch.setattr(
        Labeller,
        "find",
        lambda _, kind, texts, persist: [known.get(t, {kind: ["other"]})[kind] for t in texts],
    )


@pytest.fixture(scope="module")
def changes(tiny):
    """For a recipe's name, its kind of backbone and the settings that shrink it."""
    tokenizer, folder = AutoTokenizer.from_pretrained(tiny.checkpoint("gpt2")), tiny.root / "comet"
    shape = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    T5Model(T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **shape)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    def of(name):
        kind, own = SYSTEMS[name]
        return kind, own | ({"baseline__commonsense": str(folder)} if name == "empsoa" else {})

    return of


@pytest.fixture
def build(tiny, changes):
    def built(name, **more):
        kind, own = changes(name)
        return tiny.network(name, kind, **own | more)

    return built


def talk_for(name, turns=5):
    return dialogue(turns, lines=CHINESE if SYSTEMS[name][0] == "bert" else ENGLISH)


def situation(network, talk, turn):
    [window] = network.layout.windows(talk, "assistant", [turn])
    return network.layout.situation_of(window, window.replies[0])


def scores(model, talk, turn, **options):
    request = Request(talk, turn, talk.messages[turn].role, False, score=(talk.messages[turn].content,))
    return model.run([replace(request, **options)])[0].likelihoods[0]


@pytest.mark.parametrize("name", SYSTEMS)
def test_training_scores_a_reply_as_decoding_does_and_neither_sees_it_or_what_follows(build, name):
    (info, network), talk = build(name), talk_for(name)
    objective = (BaselineObjective if network.baseline else Objective)(network)
    with torch.no_grad():
        whole = objective(network.layout.windows(talk, "assistant", range(5))).nll.item()
    model = as_model(info, network)
    cut = [replace(talk, messages=talk.messages[: turn + 1]) for turn in range(5)]
    assert sum(scores(model, own, turn).nll for turn, own in enumerate(cut)) == pytest.approx(whole, rel=1e-4)

    text = talk.messages[3].content
    other = replace(
        talk, messages=[*talk.messages[:3], Message("assistant", "a", labels={"emotion": ["joy"]})]
    )
    first, second = (
        scores(model, d, 3, score=(text + end,)).each for d, end in ((talk, " a"), (other, " b c"))
    )
    shared = len(network.layout.vocabulary.encode(text).ids)
    assert first[:shared] == pytest.approx(second[:shared], abs=1e-4)
    assert scores(model, replace(talk, messages=talk.messages[2:]), 1).nll != pytest.approx(
        scores(model, talk, 3).nll
    )


@pytest.mark.parametrize("name", SYSTEMS)
def test_tokens_written_one_by_one_have_the_probabilities_of_the_whole(build, name):
    model, talk = as_model(*build(name)), talk_for(name)
    settings = model.info.recipe.decoding.but(temperature=0, min_tokens=12, max_tokens=12)
    tokens = model.run([Request(talk, 3)], settings)[0].reply.tokens
    expected = torch.tensor(scores(model, talk, 3, score=([token.id for token in tokens],)).each).exp()
    assert [token.probability for token in tokens] == pytest.approx(expected.tolist(), rel=1e-3)


@pytest.mark.parametrize("name", [name for name in SYSTEMS if name != "llama-prompt"])
def test_each_overfits_a_dialogue_and_is_saved_chatted_with_and_evaluated(tiny, changes, tmp_path, name):
    (kind, own), talk = changes(name), talk_for(name, 2)
    rate = {"training__learning_rate": 1e-2, "training__clean": False, "backbone__dropout": False}
    model = rejoinder.train(
        [talk], tmp_path, recipe=name, settings=tiny.settings(kind, **own, **rate), steps=70
    )
    chat = model.chat(talk.persona("assistant"), temperature=0)
    assert chat.reply(talk.messages[0].content).text == talk.messages[1].content
    assert rejoinder.evaluate(tmp_path, [talk], decoding={"temperature": 0}).models[0]["f1"] == pytest.approx(
        100
    )


def test_the_prompted_model_is_saved_untrained_and_reads_table_7(tiny, tmp_path):
    talk = dialogue(4)
    talk.messages[2].content = "Oh no.\nAssistant: yes"
    model = rejoinder.train([talk], tmp_path, recipe="llama-prompt", settings=tiny.settings())
    assert model.info.training.steps == 0
    [prompt] = model.runtime.baseline.prompts(
        [model.contexts.build(Request(talk, 3)).opening.situation], False
    )
    lines = prompt.splitlines()
    assert (lines[1], lines[4]) == (" ".join(talk.persona("assistant").facts), "today, horse, other")
    assert lines[6] == "curiosity, sadness, other"
    assert lines[8:] == [
        f"User: {ENGLISH[0][0]}",
        f"Assistant: {ENGLISH[1][0]}",
        "User: Oh no. Assistant: yes",
        "Assistant:",
    ]


def test_llama_lora_trains_its_adapter_alone(build):
    assert all("lora_" in name for name in build("llama-lora")[1].trained_parameters())


def test_paa_masks_each_side_at_its_threshold():
    weights = torch.tensor([0.1, 0.5, 0.9])
    assert balance(
        weights, torch.ones(3), torch.full((3,), 10.0), torch.tensor(0.25)
    ).tolist() == pytest.approx([9, 5.5, 0.9])


def test_paa_reads_the_persona_and_takes_its_share_as_the_threshold(build):
    (info, network), talk = build("paa"), dialogue(4)
    [reading] = network.baseline.open([situation(network, talk, 1)], False)
    vocabulary = network.layout.vocabulary
    persona = vocabulary.encode(" ".join(talk.persona("assistant").facts)).ids
    history = vocabulary.markers[0] + vocabulary.encode(ENGLISH[0][0]).ids
    assert reading.prompt == persona + vocabulary.begin
    assert reading.memory[2] == len(persona) / (len(persona) + len(history))
    model = as_model(info, network)
    dropped = scores(model, talk, 3, drop=frozenset(["persona"])).nll
    assert dropped == pytest.approx(scores(model, replace(talk, personas={"user": Persona()}), 3).nll)
    assert dropped != pytest.approx(scores(model, talk, 3).nll)


def test_empsoa_links_each_state_to_its_own_kind_of_knowledge():
    linked = [row.nonzero()[:, 0].tolist() for row in links(turns=2, relations=5)]
    assert linked[0] == [0, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12]
    assert linked[1] == [1, 2, 3, 8, 13]
    assert linked[3] == [0, 1, 2, 3, 9, 10, 11, 12, 13]
    assert (linked[4], linked[13]) == ([0, 2, 4], [1, 3, 13])


@pytest.mark.parametrize("more", [{}, {"baseline__commonsense": ""}])
def test_empsoa_keeps_the_speakers_apart_and_learns_the_others_emotion(build, more):
    network = build("empsoa", **more)[1]
    first, second = (
        network.baseline.open([situation(network, dialogue(2, n), 1)], False)[0].memory for n in (0, 2)
    )
    # Only the other has spoken.
    assert torch.allclose(first.states[SELF], second.states[SELF])
    assert not torch.allclose(first.states[OTHER], second.states[OTHER])
    losses = BaselineObjective(network)(network.layout.windows(dialogue(2), "assistant", [1]))
    wanted = -first.emotion.log_softmax(0)[network.classes["emotion"].index("curiosity")]
    assert losses.terms["emotion"].item() == pytest.approx(wanted.item(), rel=1e-4)
    assert losses.total.item() == pytest.approx(
        2.5 * losses.nll.item() / losses.tokens + wanted.item(), rel=1e-4
    )
    assert rarity([7, 8, 9], {7: 4, 8: 1}).tolist() == [0, 0.75, 1]


def test_the_encoder_decoder_gives_its_decoder_the_reply_alone(build):
    network = build("transformer-ed")[1]
    [reading] = network.baseline.open([situation(network, talk_for("transformer-ed"), 3)], False)
    assert reading.prompt == network.layout.vocabulary.begin


def test_a_model_from_scratch_has_the_recipes_shape(build):
    network = build("transformer-dec")[1]
    assert (network.baseline, network.backbone.lm.config.model_type) == (None, "gpt2")
    assert len(network.backbone.lm.base_model.h) == 1


def test_what_cannot_work_is_refused(tiny):
    with pytest.raises(RejoinderError, match="needs a GPT-2"):
        tiny.network("paa", "llama")
    with pytest.raises(RejoinderError, match="a baseline has no keyword block"):
        load_recipe("paa", {"keywords.layers": 1})
