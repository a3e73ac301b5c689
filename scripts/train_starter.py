"""Train the packaged starter model, and write it into the package in half precision.

    python scripts/train_starter.py SPC_TRAIN.csv PERSONACHAT_TRAIN.txt

The corpora give fluency and the habit of using a persona. They are nearly all cheerful small talk in the
first person, so the model-written dialogues in `starter/` bring the emotions and the other kinds of persona.
A second, shorter pass over `starter/answering.jsonl` teaches it to answer the last turn before it follows
a direction; some of the first pass's dialogues are mixed in, so that undirected replies stay plain.
"""

import argparse
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import rejoinder
from rejoinder import Dialogue, Persona
from rejoinder.info import STARTER
from rejoinder.model.storage import copy_weights, load_network, save_model
from rejoinder.phrases import Phrases
from rejoinder.training.data import count_phrases

WRITTEN = Path(__file__).with_name("starter")
ANSWERING = WRITTEN / "answering.jsonl"
FIRST = {"epochs": 1, "plan_share": 0.8, "learning_rate": 1.2e-3, "shortlist": 0}
SECOND = {"epochs": 1, "plan_share": 1.0, "learning_rate": 7e-4, "shortlist": 4096}
HELD_OUT = 24
# Late turns of the corpora are mostly farewells, and cost more attention.
CORPUS_TURNS = 14


def one_sided(dialogue: Dialogue) -> Dialogue:
    """Persona-Chat is in lower case, which the starter should read but not write: it stays the user's."""
    facts = tuple(map(truecase, dialogue.persona("assistant").facts))
    messages = [
        replace(m, content=truecase(m.content)) if m.role == "assistant" else m for m in dialogue.messages
    ]
    return Dialogue(messages, {"assistant": Persona(facts)})


def truecase(text: str) -> str:
    words = text.split()
    return " ".join(
        word.capitalize() if word.split("'")[0] == "i" or before.endswith((".", "!", "?")) else word
        for before, word in zip([".", *words], words, strict=False)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("spc")
    parser.add_argument("personachat")
    parser.add_argument("--output", type=Path, default=STARTER)
    parser.add_argument("--first", type=Path, help="a model that has had the first pass, to skip that")
    arguments = parser.parse_args()
    rng = random.Random(0)

    def some(path: str, count: int) -> list[Dialogue]:
        chosen = rng.sample(rejoinder.read(path).dialogues, count)
        return [replace(d, messages=d.messages[:CORPUS_TURNS]) for d in chosen]

    paths = sorted(set(WRITTEN.glob("*.jsonl")) - {ANSWERING})
    written = [d for path in paths for d in rejoinder.read(path).dialogues]
    rng.shuffle(written)
    valid, written = written[:HELD_OUT], written[HELD_OUT:]
    spc, personachat = some(arguments.spc, 240), list(map(one_sided, some(arguments.personachat, 30)))
    answering = rejoinder.read(ANSWERING).dialogues
    rng.shuffle(answering)

    with TemporaryDirectory() as scratch:
        first, second = arguments.first or Path(scratch, "first"), Path(scratch, "second")
        # The one epoch ends each run: the time limit only lifts the recipe's own.
        fit = partial(rejoinder.fit, minutes=600)
        if not arguments.first:
            fit([*spc, *personachat, *written], first, valid=valid, settings={"training": FIRST}, bare=True)
        again = [*answering[HELD_OUT // 2 :], *spc[:30], *written[:60]]
        fit(again, second, valid=answering[: HELD_OUT // 2], settings={"training": SECOND}, parent=first)

        info, network = load_network(second)
        everything = [*spc, *personachat, *written, *answering]
        phrases = count_phrases(everything, network.layout.vocabulary, Phrases())
        save_model(arguments.output, info, {n: w.half() for n, w in copy_weights(network).items()}, phrases)


if __name__ == "__main__":
    main()
