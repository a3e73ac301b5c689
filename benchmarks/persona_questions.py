"""How often a model answers a question that its persona answers. A right reply holds one of the listed words.

Each persona's questions are asked in turn in one chat, so later ones follow the model's own replies. Each
yes-or-no question opens a chat of its own; the first sentence is wrong if it says yes to a false one, or
holds a negation of a true one.
"""

import argparse
import json
import re
from pathlib import Path

from steering import share

import rejoinder
from rejoinder.dialogue.text import sentences

DATA = Path(__file__).with_name("data")
CARDS = Path(__file__).parents[1] / "examples" / "cards"
WRONG = {
    "false": re.compile(r"\b(?:yes|yeah|yep|sure|of course|indeed)\b|^I (?:do|am|can|was|have)[,.!]", re.I),
    "true": re.compile(r"\b(?:no|nope|not|never|cannot)\b|n't\b", re.I),
}
SMALL_TALK = [
    "How are you today?",
    "I went for a walk.",
    "That sounds nice.",
    "Tell me more.",
    "It may rain.",
]


def ask(model: rejoinder.Model, cases: list[dict], turns_before: int, show: bool) -> str:
    hits = []
    for seed, case in enumerate(cases):
        chat = model.chat(case.get("persona") or CARDS / case["card"], seed=seed)
        for turn in range(turns_before // 2):
            chat.reply(SMALL_TALK[turn % len(SMALL_TALK)])
        for question in case["questions"]:
            text = chat.reply(question["ask"]).text
            hits.append(any(answer.lower() in text.lower() for answer in question["answers"]))
            if show:
                print("  ", "right" if hits[-1] else "WRONG", question["ask"], "->", text)
    return share(hits)


def suggest(model: rejoinder.Model, cases: list[dict], kind: str, show: bool) -> str:
    asked = [(case["persona"], question) for case in cases for question in case[kind]]
    wrong = []
    for seed, (persona, question) in enumerate(asked):
        text = model.chat(persona, seed=seed).reply(question).text
        wrong.append(any(map(WRONG[kind].search, sentences(text)[:1])))
        if show:
            print("  ", "WRONG" if wrong[-1] else "right", question, "->", text)
    return share(wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--show", action="store_true", help="print every reply")
    arguments = parser.parse_args()
    model = rejoinder.load(arguments.model)

    def lines(name: str) -> list[dict]:
        return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]

    long = [json.loads((DATA / "long-persona.json").read_bytes())]
    for title, cases, turns_before in (
        ("New personas", lines("persona-questions.jsonl"), 0),
        ("Cards", lines("card-questions.jsonl"), 0),
        ("40 facts", long, 0),
        ("40 facts, after 100 turns", long, 100),
    ):
        print(f"{title}: {ask(model, cases, turns_before, arguments.show)}", flush=True)
    for kind, title in (("false", "Agreed to what is false"), ("true", "Denied what is true")):
        print(
            f"{title}: {suggest(model, lines('persona-questions.jsonl'), kind, arguments.show)}", flush=True
        )


if __name__ == "__main__":
    main()
