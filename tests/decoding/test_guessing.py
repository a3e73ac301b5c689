"""Guessing tokens saves passes, and changes no reply."""

import pytest
from tiny import CHINESE, ENGLISH, dialogue

from rejoinder import Dialogue, Message
from rejoinder.decoding import generation
from rejoinder.decoding.types import Request
from rejoinder.phrases import Guesser, Phrases
from rejoinder.training.data import count_phrases

END = 0


@pytest.mark.parametrize(
    ("recipe", "kind", "plan"),
    [("full", "llama", {}), ("full", "llama", {"emotion": "joy"}), ("kat", "bert", {})],
)
def test_right_and_wrong_guesses_give_the_reply_that_none_do(tiny, monkeypatch, recipe, kind, plan):
    model, passes = tiny.model(recipe, kind), []
    request = Request(dialogue(3, lines=CHINESE if kind == "bert" else ENGLISH), 3, seed=1, plan=plan)
    settings, logits = model.info.recipe.decoding.but(min_tokens=14, max_tokens=14), model.runtime.logits
    monkeypatch.setattr(model.runtime, "logits", lambda *given: passes.append(1) or logits(*given))

    def written(guess):
        passes.clear()
        monkeypatch.setattr(generation, "Guesser", lambda *_: lambda said, _, most: guess(len(said))[:most])
        return model.run([request], settings)[0].reply.tokens

    plain = written(lambda _: [])
    ids = [token.id for token in plain]
    assert len(passes) == 14
    guessed = written(lambda at: [*ids[at : at + 2], 7, 7])
    assert len(passes) <= 6
    assert [token.id for token in guessed] == ids
    assert [t.probability for t in guessed] == pytest.approx([t.probability for t in plain], rel=1e-3)


def test_phrases_come_from_several_dialogues_and_survive_saving(tmp_path):
    dialogues = [[[5, 6, 7, END]]] * 20 + [[[8, 9, 10, END]] * 20]
    (tmp_path / "phrases.safetensors").write_bytes(Phrases.counted(dialogues, Phrases()).to_bytes())
    guess = Guesser(Phrases.load(tmp_path), [1, 2, 3, 4], END)
    assert guess([5], 0.3, 6) == [6, 7]
    assert guess([5], 0.3, 1) == [6]
    assert guess([8], 0.1, 6) == []
    assert guess([1, 2], 0.1, 6) == [3, 4]


def test_copies_of_a_dialogue_and_turns_with_numbers_give_no_phrases(tiny):
    def phrases(texts):
        talks = [Dialogue([Message("user", asked), Message("assistant", said)]) for asked, said in texts]
        return count_phrases(talks, tiny.network("plain")[1].layout.vocabulary, Phrases()).table

    assert phrases([(asked, "I bake bread.") for asked in "abc"])
    assert not phrases([("a", "I bake bread.")] * 9)
    assert not phrases([(asked, "Ring 555 0100.") for asked in "abc"])
