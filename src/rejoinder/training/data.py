"""What is settled about the data before training: the validation slice, the label sets, and its fitness."""

import hashlib
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from rejoinder.dialogue import Dialogue, fingerprint
from rejoinder.errors import RejoinderError
from rejoinder.grouping import fill
from rejoinder.labeling import KINDS, Labeller
from rejoinder.layout import Layout
from rejoinder.phrases import Phrases
from rejoinder.recipe import KEYWORDS, Recipe
from rejoinder.vocabulary import Vocabulary

# Enough messages to find the commonest few thousand words, whatever the size of the data.
_COUNTED_MESSAGES = 20_000
# Counting these takes about a second.
_PHRASE_TOKENS = 150_000
_PHRASE_TURNS = 30
_PHRASE_CHARACTERS = 400


def hold_out(dialogues: Sequence[Dialogue], replies: int) -> tuple[list[Dialogue], list[Dialogue]]:
    """Training and validation dialogues. The latter are about `replies` replies, and a tenth at most.

    The choice ignores the run's seed, so that runs on the same data validate alike.
    """
    order = random.Random(0).sample(range(len(dialogues)), len(dialogues) // 10)
    chosen = _enough([dialogues[i] for i in order], replies)
    held = set(map(id, chosen))
    return [dialogue for dialogue in dialogues if id(dialogue) not in held], first_replies(chosen, replies)


def first_replies(dialogues: Sequence[Dialogue], replies: int) -> list[Dialogue]:
    """The first dialogues that hold `replies` replies. One with more than that by itself is cut short."""
    return [
        replace(d, messages=d.messages[: d.scored_turns()[:replies][-1] + 1])
        for d in _enough(dialogues, replies)
    ]


def _enough(dialogues: Sequence[Dialogue], replies: int) -> list[Dialogue]:
    scored = (dialogue for dialogue in dialogues if dialogue.scored_turns())
    return next(fill(scored, lambda dialogue: len(dialogue.scored_turns()), replies), [])


def digest(dialogues: Sequence[Dialogue]) -> str:
    texts = hashlib.sha256()
    for dialogue in dialogues:
        turns = [(m.role, m.content, *m.directed) for m in dialogue.messages]
        texts.update(ascii((dialogue.personas, turns)).encode())
    return texts.hexdigest()[:16]


def label_kinds(recipe: Recipe) -> list[str]:
    """The labels that the recipe needs and a labeller can supply."""
    needed = [factor.name for factor in recipe.label_factors] + [KEYWORDS] * bool(recipe.keywords)
    return [kind for kind in needed if kind in KINDS]


def find_classes(recipe: Recipe, dialogues: Sequence[Dialogue], labeller: Labeller) -> dict[str, list[str]]:
    """Each label factor's commonest labels. Unlabelled text counts for the labels that it could get,
    because labelling all of it may take longer than training."""
    messages = [message for dialogue in dialogues for message in dialogue.messages]
    classes = {}
    for factor in recipe.label_factors:
        counts = Counter(label for message in messages for label in message.labels.get(factor.name, ()))
        counts.update(d.plan[factor.name] for m in messages for d in m.directed if factor.name in d.plan)
        lacking = [message.content for message in messages if factor.name not in message.labels]
        if lacking and factor.name in KINDS:
            counts += labeller.classes(factor.name, lacking[:: len(lacking) // _COUNTED_MESSAGES + 1])
        if not counts:
            raise RejoinderError(
                f"The recipe has the factor {factor.name!r}, but no message has such a label. "
                "Add labels under that key, or take the factor out of the recipe."
            )
        classes[factor.name] = [label for label, _ in counts.most_common(factor.max_classes)]
    return classes


def count_phrases(dialogues: Sequence[Dialogue], vocabulary: Vocabulary, inherited: Phrases) -> Phrases:
    """From dialogues drawn from all over the data. Numbers and addresses may be private, so are left out."""

    def replies(dialogue: Dialogue) -> list[list[int]]:
        turns = dialogue.learnt_turns()[:_PHRASE_TURNS]
        texts = (dialogue.messages[turn].content[:_PHRASE_CHARACTERS] for turn in turns)
        return [[*vocabulary.encode(t).ids, vocabulary.end] for t in texts if not re.search(r"[\d@]", t)]

    drawn = ((dialogue, replies(dialogue)) for dialogue in random.Random(0).sample(dialogues, len(dialogues)))
    enough = next(fill(drawn, lambda pair: sum(map(len, pair[1])), _PHRASE_TOKENS))
    return Phrases.counted({fingerprint(dialogue): ids for dialogue, ids in enough}.values(), inherited)


def check_fit(dialogues: Sequence[Dialogue], layout: Layout, backbone: str) -> None:
    """Refuse a backbone that cannot write the data's language, or has no room for one of its personas."""
    vocabulary = layout.vocabulary
    texts = [m.content[:200] for d in dialogues[:: len(dialogues) // 100 + 1] for m in d.messages[:10]]
    ids = [i for text in texts for i in vocabulary.encode(text).ids]
    pieces = vocabulary.tokenizer.decode_batch([[i] for i in ids], skip_special_tokens=False)
    broken = sum("\ufffd" in piece or piece in ("[UNK]", "<unk>") for piece in pieces)
    if broken > len(ids) / 4:
        raise RejoinderError(
            f"{backbone} cannot write this data's language: {broken / len(ids):.0%} of the tokens are "
            "unknown or parts of a character. Choose another with --backbone; "
            "google-bert/bert-base-chinese writes Chinese."
        )
    layout.check_personas(dialogues)
