"""Plans, bans, echoes, explanations and saved chats."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tiny import CHINESE, ENGLISH, dialogue
from torch.testing import assert_close

from rejoinder import Dialogue, Directed, Message, RejoinderError
from rejoinder.decoding import describing
from rejoinder.decoding.steering import Echoes, Guide
from rejoinder.decoding.types import Request
from rejoinder.layout import Branch
from rejoinder.training.objective import Objective
from rejoinder.training.plans import with_plans

PLAN = {"emotion": "joy", "topic": "honey"}
SHORT = {"min_tokens": 6, "max_tokens": 6}
SYSTEMS = {
    "default": ("default", "llama"),
    "full": ("full", "llama"),
    "chinese": ("default-zh", "bert"),
    "no shared passes": ("default", "gemma2"),
}


@pytest.fixture(scope="module")
def model(tiny):
    return tiny.model()


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_branch_is_learnt_as_it_is_decoded_and_seen_by_nothing_else(tiny, system):
    model, (info, network) = tiny.model(*SYSTEMS[system]), tiny.network(*SYSTEMS[system])
    talk, layout = dialogue(6, lines=CHINESE if info.language == "zh" else ENGLISH), network.layout
    [window] = layout.windows(talk, "assistant", [1, 3, 5])
    branches = [Branch(n, layout.planned_marker(PLAN), window.targets[n]) for n in (0, 1)]
    plain, branched = (Objective(network)([w]) for w in (window, replace(window, branches=branches)))
    asked = [Request(talk, t, generate=False, score=(talk.messages[t].content,), plan=PLAN) for t in (1, 3)]
    decoded = sum(result.likelihoods[0].nll for result in model.run(asked))
    assert branched.nll.item() == pytest.approx(plain.nll.item() + decoded, rel=1e-4)
    assert_close(branched.terms, plain.terms, rtol=1e-4, atol=0)


def test_rare_labels_are_planned_more_often_and_only_for_the_speaker(tiny):
    info, network = tiny.network()
    [window] = network.layout.windows(dialogue(6), "assistant", range(6))
    torch.manual_seed(0)
    counts = {"emotion": {"sadness": 1, "joy": 1000, "neutral": 100}}
    chosen = [
        b.reply for _ in range(60) for b in with_plans(window, network.layout, info.recipe, counts).branches
    ]
    assert set(chosen) <= {1, 3, 5}
    assert chosen.count(1) == 60 > 4 * chosen.count(3)


def test_a_directed_version_is_learnt_under_its_plan_alone(tiny):
    model, (info, network) = tiny.model(), tiny.network()
    talk, text = dialogue(4), ENGLISH[5][0]
    talk.messages[1].directed = (Directed(text, PLAN), Directed(text, {"act": "question"}))
    [window] = network.layout.windows(talk, "assistant", [1])
    planned = with_plans(window, network.layout, info.recipe, {})
    plain, branched = (Objective(network)([w]) for w in (window, planned))
    [result] = model.run([Request(talk, 1, generate=False, score=(text,), plan=PLAN)])
    assert planned.ids == window.ids
    assert branched.nll.item() == pytest.approx(plain.nll.item() + result.likelihoods[0].nll, rel=1e-4)


def test_a_step_takes_a_few_of_many_directed_versions(tiny):
    (info, network), talk = tiny.network(), dialogue(2)
    talk.messages[1].directed = tuple(Directed("Yes. " * n, PLAN) for n in range(1, 9))
    [window] = network.layout.windows(talk, "assistant", [1])
    torch.manual_seed(0)
    steps = [with_plans(window, network.layout, info.recipe, {}).branches for _ in range(20)]
    assert {len(branches) for branches in steps} == {4}
    assert len({len(branch.target) for branches in steps for branch in branches}) == 8


def test_a_plan_changes_its_reply_and_leaves_no_trace(model):
    chat = model.chat("I bake bread.", seed=1, **SHORT)
    directed = chat.reply("Hello", **PLAN)
    assert (directed.emotion, directed.topics) == ("joy", ["honey"])
    assert directed.text != model.chat("I bake bread.", seed=1, **SHORT).reply("Hello").text
    for options in ({}, PLAN):
        following = chat.reply("What do you do for work?", **options)
        before = Dialogue(chat.messages[:-1], {"assistant": chat.persona})
        fresh, _ = model.reply([before, dialogue()], seed=1, **SHORT, **options)
        assert following.text == fresh.text


def test_an_undirected_reply_reports_the_labels_of_its_own_words(tiny, monkeypatch):
    model, seen = tiny.model(), []
    names = model.info.classes["emotion"]

    def probabilities(texts, encode):
        seen.extend(texts)
        return np.array([[name == "sadness" for name in names]], float)

    head = SimpleNamespace(thresholds=dict.fromkeys(names, 0.5), probabilities=probabilities)
    monkeypatch.setattr(describing, "ENCODERS", {"en": model.info.encoder})
    monkeypatch.setattr(describing, "_head", lambda _: head)
    reply = model.chat(seed=0, min_tokens=30, max_tokens=30).reply("Hello")
    assert (reply.emotion, seen) == ("sadness", [reply.text])
    assert reply.topics and all(topic in reply.text.lower() for topic in reply.topics)
    assert set(reply.forecast["topic"]) <= set(model.info.classes["topic"])
    assert model.chat(seed=0, **SHORT).reply("Hello", emotion="joy").emotion == "joy"


def test_strength_zero_is_undirected(model):
    texts = [model.chat(seed=0, **SHORT).reply("Hello", **o).text for o in ({}, PLAN | {"strength": 0})]
    assert texts[0] == texts[1]


def test_guidance_extrapolates_but_promotes_nothing_implausible(model):
    vocabulary = model.contexts.layout.vocabulary
    planned, unplanned = np.full((2, vocabulary.size), -20, np.float32)
    planned[1:4], unplanned[1:4] = [-1, -2, -12], [-2, -1, -18]
    assert Guide(vocabulary, 3, {"act": "ask"}, 64)(planned, unplanned, [], "")[1:4].tolist() == [1, -4, -12]


def test_an_emotion_waits_for_the_answer_and_then_has_a_second_sentence_to_show_in(model):
    vocabulary = model.contexts.layout.vocabulary
    planned, unplanned = np.zeros((2, vocabulary.size), np.float32)
    unplanned[[1, 2]] = -1, -9

    def after(token, text):
        guide = Guide(vocabulary, 3, {"emotion": "joy"}, 64)
        assert guide(planned, unplanned, [], "")[1] == 0
        return guide(planned, unplanned, [token], text)[[1, vocabulary.end]].tolist()

    assert after(1, "Yes.") == [2, -40]
    assert after(2, "Hooray!") == after(1, "Yes. Quite.") == [2, 0]


def test_a_reply_does_not_end_before_its_topic(model):
    vocabulary = model.contexts.layout.vocabulary
    guide, flat = Guide(vocabulary, 2, {"topic": "small town"}, 64), np.zeros(vocabulary.size, np.float32)
    first, second = guide.topic
    assert guide(flat, flat, [], "")[first] == 0
    assert guide(flat, flat, [1], "Yes.").argmax() == first
    assert guide(flat, flat, [first], "small").argmax() == second
    assert guide(flat, flat, [first], "small")[vocabulary.end] == -np.inf
    assert guide(flat, flat, [first], "a small township")[vocabulary.end] == -np.inf
    after = guide(flat, flat, guide.topic, "Small town")
    assert after[vocabulary.end] == 0 > after[first]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emotion": "sad"}, "Did you mean sadness"),
        ({"emotion": "curiousity"}, "Did you mean curiosity"),
        ({"emotion": "xyz"}, "Choose from: caring"),
        ({"topic": " "}, "1 to 80"),
        ({"topic": "€" * 80}, "no room"),
        ({"topic": "green Teas", "ban": ["tea"]}, "both"),
        ({"labels": {"act": "question"}}, "cannot be directed by 'act'"),
        ({"strength": -1}, "strength"),
        ({"emoton": "joy"}, "unknown key"),
    ],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(RejoinderError, match=message):
        model.chat().reply("Hello", **options)


def test_a_model_without_plans_refuses_direction(tiny):
    with pytest.raises(RejoinderError, match="cannot be directed"):
        tiny.model("plain").chat(emotion="joy")


def test_a_banned_word_is_never_said(model):
    def say(**options):
        return re.findall(
            "[a-z]{3,}", model.chat(seed=0, min_tokens=30, max_tokens=30).reply("Hi", **options).text
        )

    word = say()[0]
    assert word not in say(ban=[word.upper()])
    chat = model.chat(seed=0, min_tokens=30, max_tokens=30, ban=word)
    assert word not in re.findall("[a-z]+", chat.reply("Hi", ban=["other"]).text)


def test_echoes_spare_the_persona_and_forbid_saying_a_turn_again():
    echoes = Echoes([[1, 2, 3, 4, 5, 6]], persona=[5, 6])
    rows = np.zeros((3, 8), np.float32)
    for row, said in zip(rows, ([1, 2, 3, 4], [1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 6]), strict=True):
        echoes.discourage(row, said, end=0, penalty=math.e)
    assert [{i: v for i, v in enumerate(row) if v} for row in rows] == [{5: -1}, {}, {0: -np.inf}]


def test_a_begun_turn_is_continued(model):
    talk, settings = dialogue(1), model.info.recipe.decoding.but(temperature=0, max_tokens=4, min_tokens=9)
    [result] = model.run([Request(talk, 1, begun="I bake")], settings)
    ids = model.contexts.layout.vocabulary.encode("I bake").ids + [t.id for t in result.reply.tokens]
    [whole] = model.run([Request(talk, 1, generate=False, score=(ids,))])
    assert np.exp(whole.likelihoods[0].each[-4:]) == pytest.approx(
        [token.probability for token in result.reply.tokens], rel=1e-3
    )
    assert "I bake" + result.reply.text == model.contexts.layout.vocabulary.decode(ids)


def test_effects_are_what_taking_a_factor_away_does(model):
    facts = [text for text, _, _ in ENGLISH]
    chat = model.chat(facts, seed=0, **SHORT)
    reply = chat.reply("My horse is ill.", emotion="joy", explain=True)
    assert reply.text == model.chat(facts, seed=0, **SHORT).reply("My horse is ill.", emotion="joy").text
    ids, plan = [token.id for token in reply.tokens], {"emotion": "joy"}

    def scored(dialogue, **changes):
        request = Request(dialogue, 1, generate=False, score=(ids,), **({"plan": plan} | changes))
        return np.array(model.run([request])[0].likelihoods[0].each)

    talk = Dialogue(chat.messages[:1], {"assistant": chat.persona})
    for factor, left in (("persona", plan), ("emotion", {}), ("topic", plan)):
        expected = scored(talk) - scored(talk, drop=frozenset([factor]), plan=left)
        assert [token.effects[factor] for token in reply.tokens] == pytest.approx(expected, abs=5e-3)
        assert np.abs(expected).max() > 0.01
    for word, text in (("horse", "My is ill."), ("ill", "My horse is .")):
        gain = (scored(talk) - scored(replace(talk, messages=[Message("user", text)]))).sum()
        assert (word in reply.keywords) == (gain >= 1)
    assert reply.facts
    for fact in reply.facts:
        fewer = replace(chat.persona, facts=tuple(other for other in facts if other != fact))
        assert (scored(talk) - scored(replace(talk, personas={"assistant": fewer}))).sum() >= 0.99


def test_a_saved_chat_goes_on_as_the_unbroken_one(model, tmp_path):
    chat, path = (
        model.chat("I bake bread. I love honey.", seed=0, topic="bread", strength=10, **SHORT),
        tmp_path / "c",
    )
    chat.reply("Hello")
    chat.save(path)
    again = model.chat(history=path, seed=0, **chat.options)
    assert again.persona == chat.persona
    assert again.reply("And you?").text == chat.reply("And you?").text
    again.save(path)
    chat.reset()
    chat.reply("Hi")
    with pytest.raises(RejoinderError, match="exists"):
        chat.save(path)
    assert len(model.chat(history=path).messages) == 4
