"""How often a directed reply shows its emotion or takes up its topic, on turns from a file of dialogues.

The judge of emotion is an NLI model, which has no part in training or decoding. It chooses one of the twelve
emotions for each reply, so chance is 8%. A reply of under four words that names its label is a miss. A topic
is taken up if the reply holds it as a whole word, and is not counted where the persona or the history
already does.
"""

import argparse
import json
import math
import random
import re
from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import rejoinder
from rejoinder import Dialogue
from rejoinder.decoding.steering import mentions
from rejoinder.decoding.types import Request
from rejoinder.training.precision import uses_bfloat16

EMOTIONS = {
    "anger": "angry",
    "disappointment": "disappointed",
    "disgust": "disgusted",
    "fear": "afraid",
    "remorse": "apologetic",
    "sadness": "sad",
    "admiration": "admiring",
    "amusement": "amused",
    "gratitude": "grateful",
    "joy": "happy",
    "love": "loving",
    "surprise": "surprised",
}
TOPICS = """football, coffee, rain, dragon, piano, taxes, grandmother, ocean, chess, pizza, winter, robot,
library, wedding, bicycle, volcano, cheese, hospital, moon, guitar, garden, money, spider, train, tea, ghost,
homework, mountain, dentist, chocolate, election, camera, desert, wizard, shoes, birthday, submarine, honey,
museum, penguin, ice cream, solar power, New York, board games, quantum physics, origami, sourdough, karaoke,
tennis, umbrella"""


def share(hits: list[bool]) -> str:
    """With Wilson's 95% interval."""
    n, p, z = len(hits), sum(hits) / len(hits), 1.96
    middle, spread = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    low, high = (max(0, middle + side * spread) / (1 + z * z / n) for side in (-1, 1))
    return f"{p:.0%} ({low:.0%} to {high:.0%}) of {n}"


def judged_emotions(texts: list[str], judge: str) -> list[str]:
    tokenizer, model = (
        AutoTokenizer.from_pretrained(judge),
        AutoModelForSequenceClassification.from_pretrained(judge),
    )
    if uses_bfloat16("auto", torch.device("cpu")):
        model = model.bfloat16()
    claims, found = [f"The speaker is {word}." for word in EMOTIONS.values()], []
    for text in texts:
        with torch.inference_mode():
            logits = model(
                **tokenizer([text] * len(claims), claims, padding=True, return_tensors="pt")
            ).logits
        found.append(list(EMOTIONS)[logits[:, model.config.label2id["entailment"]].argmax()])
    return found


def contexts(path: str, count: int, skip: int) -> list[Dialogue]:
    """One from each dialogue, cut after one of its first four user turns."""
    rng, cut = random.Random(0), []
    for dialogue in rejoinder.read(path).dialogues[skip:]:
        if ends := [i + 1 for i, message in enumerate(dialogue.messages) if message.role == "user"][:4]:
            cut.append(replace(dialogue, messages=dialogue.messages[: rng.choice(ends)]))
    return [cut[i % len(cut)] for i in range(count)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model")
    parser.add_argument("--each", type=int, default=10, help="replies for each emotion")
    parser.add_argument("--topic-rounds", type=int, default=2)
    parser.add_argument("--skip", type=int, default=0, help="dialogues to pass over first")
    parser.add_argument("--strength", type=float, nargs="+", default=[None], help="0 is undirected")
    parser.add_argument("--judge", default="facebook/bart-large-mnli")
    parser.add_argument("--replies", type=Path, help="a JSON Lines file to write them to")
    arguments = parser.parse_args()

    model, records = rejoinder.load(arguments.model), []
    plans = [("emotion", emotion) for emotion in EMOTIONS] * arguments.each
    plans += [("topic", topic) for topic in re.split(r",\s", TOPICS)] * arguments.topic_rounds
    talks = contexts(arguments.data, len(plans), arguments.skip)
    for strength in arguments.strength:
        decoding = model.info.recipe.decoding.but(strength=strength)
        requests = [
            Request(talk, len(talk.messages), seed=i, plan=dict([plan]) if decoding.strength else {})
            for i, (talk, plan) in enumerate(zip(talks, plans, strict=True))
        ]
        texts = [result.reply.text for result in model.run(requests, decoding) if result.reply]
        judged = iter(judged_emotions(texts[: len(EMOTIONS) * arguments.each], arguments.judge))
        hits: dict[str, list[bool]] = {"emotion": [], "topic": []}
        for (factor, label), talk, text in zip(plans, talks, texts, strict=True):
            mention, found = mentions([label]), next(judged, None)
            named = bool(mention.search(text))
            seen = " ".join([*talk.persona("assistant").facts, *(m.content for m in talk.messages)]).lower()
            if factor == "emotion":
                hits[factor].append(found == label and not (named and len(text.split()) < 4))
            elif not mention.search(seen):
                hits[factor].append(named)
            last = talk.messages[-1].content
            records.append(
                {"strength": decoding.strength, factor: label, "judged": found, "last": last, "text": text}
            )
        print(f"strength {decoding.strength:g}:", "; ".join(f"{k} {share(v)}" for k, v in hits.items() if v))
    if arguments.replies:
        arguments.replies.write_text(
            "".join(json.dumps(record) + "\n" for record in records), encoding="utf-8"
        )


if __name__ == "__main__":
    main()
