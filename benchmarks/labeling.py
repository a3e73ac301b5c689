"""Distinct utterances labelled a second with a cold cache, beside KeyBERT and a RoBERTa-base classifier.

The peer's classifier has an untrained last layer, which costs what a trained one does. Loading is not timed.
"""

import argparse
import os
from functools import partial
from tempfile import TemporaryDirectory

import torch
from keybert import KeyBERT
from timing import seconds
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import rejoinder
from rejoinder import Dialogue, Message
from rejoinder.labeling import Labeller
from rejoinder.labeling.encoder import ENCODERS

CLASSIFIER, BATCH = "FacebookAI/roberta-base", 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--utterances", type=int, default=1500)
    arguments = parser.parse_args()
    distinct = dict.fromkeys(m.content for d in rejoinder.read(arguments.data).dialogues for m in d.messages)
    texts = list(distinct)[: arguments.utterances]
    labeller, keybert = Labeller("en"), KeyBERT(ENCODERS["en"])
    tokenizer = AutoTokenizer.from_pretrained(CLASSIFIER)
    classifier = AutoModelForSequenceClassification.from_pretrained(CLASSIFIER, num_labels=28).eval()

    def ours(some: list[str]) -> None:
        labeller.label([Dialogue([Message("user", text) for text in some])], ["emotion", "topic"])

    @torch.inference_mode()
    def peer(some: list[str]) -> None:
        keybert.extract_keywords(some, top_n=10)
        ordered = sorted(some, key=len)
        for start in range(0, len(some), BATCH):
            classifier(**tokenizer(ordered[start : start + BATCH], padding=True, return_tensors="pt"))

    rates = []
    with TemporaryDirectory() as os.environ["REJOINDER_CACHE"]:
        for side in (ours, peer):
            side(["A line to warm up with.", "And a second one."])
            rates.append(len(texts) / seconds(partial(side, texts)))
    print(f"Labelled a second: {rates[0]:.0f}, and the peer {rates[1]:.0f}: {rates[0] / rates[1]:.1f}x")


if __name__ == "__main__":
    main()
