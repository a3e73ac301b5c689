"""Train the packaged starter model, and write it into the package in half precision.

    python scripts/train_starter.py SPC_TRAIN.csv PERSONACHAT_TRAIN.txt

The corpora give fluency and the habit of using a persona. They are nearly all cheerful small talk in the
first person, so the model-written dialogues in `starter/` bring the emotions and the other kinds of persona.
Two shorter passes follow, with some earlier dialogues mixed in. `starter/README.md` says what they teach.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import rejoinder
from rejoinder import Dialogue, Persona
from rejoinder.info import INFO_FILE, STARTER
from rejoinder.model.storage import copy_weights, load_network, save_model
from rejoinder.phrases import Phrases
from rejoinder.training.data import count_phrases

WRITTEN = Path(__file__).with_name("starter")
LATER = [WRITTEN / "answering.jsonl", WRITTEN / "leading.jsonl"]
LAST = WRITTEN / "facts-first.jsonl"
FIRST = {"epochs": 1, "plan_share": 0.8, "learning_rate": 1.2e-3, "shortlist": 0}
SECOND = {"epochs": 1, "plan_share": 1.0, "learning_rate": 7e-4, "shortlist": 4096, "checks": 1}
THIRD = SECOND | {"plan_share": 0.05}
# The starter follows a plan more readily than the models that are trained from it.
DECODING = {"strength": 2.5}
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
    parser.add_argument("--passes", type=Path, help="keep each pass's model here, and skip those that exist")
    arguments = parser.parse_args()
    rng = random.Random(0)

    def some(path: str, count: int) -> list[Dialogue]:
        chosen = rng.sample(rejoinder.read(path).dialogues, count)
        return [replace(d, messages=d.messages[:CORPUS_TURNS]) for d in chosen]

    paths = sorted(set(WRITTEN.glob("*.jsonl")) - {*LATER, LAST})
    written = [d for path in paths for d in rejoinder.read(path).dialogues]
    rng.shuffle(written)
    valid, written = written[:HELD_OUT], written[HELD_OUT:]
    spc, personachat = some(arguments.spc, 240), list(map(one_sided, some(arguments.personachat, 30)))
    later = [d for path in LATER for d in rejoinder.read(path).dialogues]
    rng.shuffle(later)

    last = rejoinder.read(LAST).dialogues
    rng.shuffle(last)
    held, later, last_held, last = later[: HELD_OUT // 2], later[HELD_OUT // 2 :], last[:4], last[4:]
    ranged = [d for d in later if any(m.directed for m in d.messages)]
    passes = {
        "first": ([*spc, *personachat, *written], valid, FIRST),
        "second": ([*later, *spc[:20], *written[:40]], held, SECOND),
        "third": ([*last, *ranged[:70], *written[40:55]], last_held, THIRD),
    }
    with TemporaryDirectory() as scratch:
        parent = None
        for name, (data, checked, training) in passes.items():
            folder = Path(arguments.passes or scratch, name)
            # The one epoch ends each run: the time limit only lifts the recipe's own.
            settings = {"training": training, "decoding": DECODING}
            options = {"valid": checked, "settings": settings, "minutes": 600}
            if not (folder / INFO_FILE).exists():
                rejoinder.fit(data, folder, parent=parent, bare=not parent, **options)
            parent = folder

        info, network = load_network(folder)
        everything = [*spc, *personachat, *written, *later, *last]
        phrases = count_phrases(everything, network.layout.vocabulary, Phrases())
        save_model(arguments.output, info, {n: w.half() for n, w in copy_weights(network).items()}, phrases)


if __name__ == "__main__":
    main()
