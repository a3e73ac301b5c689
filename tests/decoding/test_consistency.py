"""The ways to compute one reply agree, and none of them sees the future."""

import copy

import pytest
import torch
from tiny import CHINESE, ENGLISH, dialogue, dialogues
from torch.testing import assert_close

from rejoinder import Dialogue, Message, Persona, RejoinderError
from rejoinder.decoding.types import Request
from rejoinder.recipe import Decoding
from rejoinder.training.batches import scoring_windows
from rejoinder.training.objective import Objective

SYSTEMS = {
    "default": (("default", "llama"), {}),
    "comif": (("comif", "gpt2"), {}),
    "short window": (("comif", "gpt2"), {"layout__history_turns": 2}),
    "all stages": (("default", "llama"), {"keywords__layers": 2, "layout__history_tokens": 40}),
    "kat": (("kat", "bert"), {}),
    "kat on GPT-1": (("kat", "cdial-openai-gpt"), {}),
}
SHORT = Decoding(temperature=0.8, top_p=0.9, max_tokens=6)


@pytest.fixture(params=SYSTEMS, scope="module")
def system(request, tiny):
    args, changes = SYSTEMS[request.param]
    info, network = tiny.network(*args, **changes)
    # A second copy, since the runtime merges LoRA into the one that it is given.
    return tiny.model(*args, **changes), Objective(network), CHINESE if info.language == "zh" else ENGLISH


def requests(talk, **options):
    return [
        Request(talk, t, talk.messages[t].role, seed=t, score=(talk.messages[t].content,), **options)
        for t in talk.scored_turns()
    ]


def assert_same(first, second):
    assert first.text == second.text
    assert (first.labels, first.keywords) == (second.labels, second.keywords)
    assert [t.probability for t in first.tokens] == pytest.approx(
        [t.probability for t in second.tokens], rel=2e-3
    )


def test_whole_dialogue_loss_equals_reply_by_reply_loss(system):
    model, objective, lines = system
    talk, layout = dialogue(12, lines=lines), objective.network.layout
    windows = scoring_windows(layout, talk)
    whole = objective(windows)
    singles = [objective(layout.windows(talk, talk.messages[t].role, [t])) for t in talk.scored_turns()]
    assert len(windows) < len(singles)
    assert whole.tokens == sum(single.tokens for single in singles)
    assert_close(whole.nll, sum(single.nll for single in singles), rtol=1e-4, atol=0)
    for name in set(whole.terms) - {"keywords"}:
        assert_close(whole.terms[name], sum(single.terms[name] for single in singles), rtol=1e-4, atol=0)
    scored = [result.likelihoods[0] for result in model.run(requests(talk, generate=False))]
    assert [s.nll for s in scored] == pytest.approx([single.nll.item() for single in singles], rel=1e-4)
    assert [s.tokens for s in scored] == [single.tokens for single in singles]


def test_nothing_that_predicts_a_reply_depends_on_it_or_on_later_turns(system):
    _, objective, lines = system
    network, talk = objective.network, dialogue(5, lines=lines)
    changed = copy.deepcopy(talk)
    changed.messages[3:] = dialogue(7, offset=3, lines=lines).messages[3:]

    def predictions(d):
        """In training's own pass: the logits of turn 3's first token, and its factors' signals."""
        seen = {}

        def spy(replies, states, counts, _):
            seen["logits"], seen["replies"] = type(network).logits(network, replies, states, counts), replies
            return seen["logits"]

        windows = network.layout.windows(d, "assistant", range(3, len(d.messages)))
        network.logits = spy
        objective(windows)
        del network.logits
        return [seen["logits"][0], *seen["replies"][0].signals.values()]

    assert talk.messages[3].content != changed.messages[3].content
    assert_close(predictions(talk), predictions(changed), atol=1e-4, rtol=1e-4)


def test_cached_decoding_equals_the_uncached_pass(system):
    model, objective, lines = system
    network, request = objective.network, Request(dialogue(5, lines=lines), 5, seed=0)
    context = model.contexts.build(request)
    runtime, thread, said = model.runtime, model.runtime.new(), [20, 31, 25, 40]
    runtime.extend([thread], [context.ids])
    [forecast] = runtime.start([thread], [context.opening])
    stepped = []
    for token in said:
        stepped.append(torch.from_numpy(runtime.logits([thread], [1])))
        runtime.extend([thread], [[token]])

    situation = context.opening.situation
    [states] = network.backbone([context.ids + said[:-1]])
    opened = network.open(
        network.perceive([situation], False), [states[: situation.start]], [forecast.keywords]
    )
    assert_close(
        torch.cat(stepped), network.logits(opened, [states[situation.start :]], [4]), atol=1e-3, rtol=1e-3
    )


def test_batching_changes_no_result(system):
    model, objective, lines = system
    talks = dialogues(3, lines)
    asked = [request for talk in talks for request in requests(talk)]
    for request, together in zip(asked, model.run(asked, SHORT), strict=True):
        [alone] = model.run([request], SHORT)
        assert_same(together.reply, alone.reply)
        assert together.likelihoods[0].nll == pytest.approx(alone.likelihoods[0].nll, rel=1e-4)
    windows = [window for talk in talks for window in scoring_windows(objective.network.layout, talk)]
    assert_close(
        objective(windows).nll, sum(objective([window]).nll for window in windows), rtol=1e-4, atol=0
    )


def test_a_chat_replies_as_if_nothing_were_cached(system):
    model, _, lines = system
    chat = model.chat([lines[1][0]], seed=3, max_tokens=6)
    for turn in range(16):
        if turn == 9:
            chat.messages[-4].content = lines[0][0]
        reply = chat.reply(lines[turn % len(lines)][0])
        if turn % 3 == 0:
            [fresh] = model.reply(
                [Dialogue(chat.messages[:-1], {"assistant": chat.persona})], seed=3, max_tokens=6
            )
            assert_same(reply, fresh)


def test_no_persona_no_history_and_overlong_history_work(system):
    model, objective, lines = system
    text = lines[0][0]
    talks = [
        Dialogue([]),
        Dialogue([Message("user", text)]),
        Dialogue([], {"assistant": Persona((text,))}),
        Dialogue([Message("user", text * 200)], {"assistant": Persona((text,))}),
        dialogue(61, lines=lines),
    ]
    assert [len(reply.tokens) for reply in model.reply(talks, min_tokens=3, max_tokens=3)] == [3] * len(talks)
    long = Dialogue(
        [Message("assistant", text * 200), Message("user", text * 200), Message("assistant", text * 200)]
    )
    for talk in (long, talks[-1]):
        layout = objective.network.layout
        windows = layout.windows(talk, "assistant", range(len(talk.messages)))
        assert max(len(window.ids) for window in windows) <= layout.capacity
        assert objective(windows).total.isfinite()


def test_the_persona_outlasts_the_oldest_turns(tiny):
    model, talk = tiny.model(), dialogue(101)
    context = model.contexts.build(Request(talk, 101))
    prompt = model.contexts.layout.prompt(talk.persona("assistant"))
    assert context.ids[: len(prompt)] == prompt and len(prompt) > 10
    assert context.turns[0].index > 0 and context.turns[-1].index == 100
    with pytest.raises(RejoinderError, match="Shorten"):
        model.chat(["I love bread with honey!"] * 10 + [f"Fact {i}." for i in range(90)])


def test_a_chat_reads_only_what_is_new(tiny, monkeypatch):
    model, read = tiny.model(), []
    extend = model.runtime.extend
    monkeypatch.setattr(
        model.runtime, "extend", lambda t, new: read.append(sum(map(len, new))) or extend(t, new)
    )
    chat = model.chat("I bake bread in a small town. I love bread with honey!", max_tokens=1, temperature=0)
    costs = []
    for _ in range(6):
        read.clear()
        chat.reply("What do you do for work?")
        costs.append(sum(read))
    assert max(costs[1:]) < costs[0]


def test_an_abandoned_stream_changes_nothing(tiny):
    model = tiny.model()
    chat = model.chat(seed=0, min_tokens=5, max_tokens=5)
    next(chat.stream("Hello"))
    assert chat.messages == []
    assert (
        "".join(chat.stream("Hi"))
        == chat.last.text
        == model.chat(seed=0, min_tokens=5, max_tokens=5).reply("Hi").text
    )


@pytest.mark.parametrize("factor", ["persona", "emotion", "topic", "keywords"])
def test_dropping_or_borrowing_a_factor_changes_the_likelihood(tiny, factor):
    model, talk, other = tiny.model(keywords__layers=1), dialogue(), dialogue(offset=2)
    donor = Request(other, 4, "user")
    variants = [{}, {"drop": frozenset([factor])}, {"donors": {factor: donor}}]
    results = model.run([Request(talk, 3, generate=False, score=("Yes",), **variant) for variant in variants])
    assert factor in model.factors
    assert len({round(result.likelihoods[0].nll, 4) for result in results}) == 3


def test_dialogues_of_one_length_do_not_share_their_random_numbers(tiny):
    replies = tiny.model().reply([dialogue(1)] * 4, seed=0, temperature=1, min_tokens=4, max_tokens=4)
    assert len({reply.text for reply in replies}) > 1
