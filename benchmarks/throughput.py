"""Replies trained a second with GPT-2 and RoBERTa: the `comif` recipe, and a loop of one example a reply.

Our side labels and encodes with a cold cache, and trains the factor modules. The loop does neither: it only
runs RoBERTa on each example's turns and persona, and trains GPT-2 on its nine turns and reply.
"""

import argparse
import os
import random
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from timing import seconds
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import rejoinder
from rejoinder import Dialogue
from rejoinder.info import ModelInfo
from rejoinder.labeling import Labeller
from rejoinder.model.backbone import Backbone
from rejoinder.model.network import Network
from rejoinder.recipe import Recipe, load_recipe
from rejoinder.training.batches import Cursor, batches
from rejoinder.training.checkpoint import RunState
from rejoinder.training.data import find_classes
from rejoinder.training.loop import Trainer


def ours(recipe: Recipe, dialogues: list[Dialogue], steps: int) -> float:
    labeller = Labeller("en")
    info = ModelInfo(recipe=recipe, language="en", classes=find_classes(recipe, dialogues, labeller))
    network = Network(info, Backbone(recipe.backbone))
    trainer = Trainer(RunState(info=info), network, labeller, dialogues, [], Path(), 0)
    stream = batches(network.layout, dialogues, recipe.training.batch_replies, 0, Cursor())
    trainer.step(next(stream)[0])
    before = info.training.replies
    taken = sum(seconds(partial(trainer.step, windows)) for windows, _ in islice(stream, steps))
    return (info.training.replies - before) / taken


def loop(recipe: Recipe, dialogues: list[Dialogue], steps: int) -> float:
    decoder = AutoModelForCausalLM.from_pretrained(recipe.backbone.name).train()
    encoder = AutoModel.from_pretrained(recipe.graph.encoder)
    words, sentences = map(AutoTokenizer.from_pretrained, (recipe.backbone.name, recipe.graph.encoder))
    words.pad_token = words.eos_token
    optimizer = torch.optim.Adam(decoder.parameters(), recipe.training.learning_rate, fused=True)
    examples, rng = [(d, turn) for d in dialogues for turn in d.scored_turns()], random.Random(0)

    def step(size: int) -> None:
        batch = rng.sample(examples, size)
        turns = [[m.content for m in d.messages[max(0, t - recipe.graph.turns) : t + 1]] for d, t in batch]
        facts = [fact for d, t in batch for fact in d.persona(d.messages[t].role).facts]
        with torch.no_grad():
            for texts in ([text for some in turns for text in some[:-1]], facts):
                encoder(**sentences(texts, padding=True, return_tensors="pt"))
        given = words(["\n".join(some) for some in turns], padding=True, return_tensors="pt")
        decoder(**given, labels=given.input_ids.masked_fill(given.attention_mask == 0, -100)).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step(1)
    size = recipe.training.batch_replies
    return steps * size / sum(seconds(partial(step, size)) for _ in range(steps))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    recipe, dialogues = load_recipe("comif"), rejoinder.read(parser.parse_args().data).dialogues
    with TemporaryDirectory() as os.environ["REJOINDER_CACHE"]:
        own, peer = ours(recipe, dialogues, 10), loop(recipe, dialogues, 3)
    print(f"Replies trained a second: {own:.2f}, and one example a reply {peer:.2f}: {own / peer:.1f}x")


if __name__ == "__main__":
    main()
