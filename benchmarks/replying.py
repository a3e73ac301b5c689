"""The time of a turn through whole conversations, beside llama.cpp and transformers' `generate`.

Every side answers the users' lines of the same dialogues with replies of the same length, and keeps its
cache between turns. Also measured: the 8-bit runtime's distance from the float model, and a long chat.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from peers.chatting import Peers, Write
from timing import seconds

import rejoinder
from rejoinder import Dialogue, Message, Model
from rejoinder.decoding.generation import branch, step
from rejoinder.decoding.sampling import log_total
from rejoinder.decoding.types import Request

TOKENS = 16
FIXED = {"min_tokens": TOKENS, "max_tokens": TOKENS}


def lines(talk: Dialogue) -> list[str]:
    return [message.content for message in talk.messages if message.role == "user"][:8]


def ours(model: Model, talks: Sequence[Dialogue], **options: object) -> None:
    for talk in talks:
        chat = model.chat(talk.persona("assistant"), seed=0, **FIXED, **options)
        for line in lines(talk):
            chat.reply(line)


def together(model: Model, talks: Sequence[Dialogue]) -> None:
    """The conversations at once, as the server decodes them."""
    decoding = model.info.recipe.decoding.but(**FIXED)
    chats = [Dialogue([], talk.personas) for talk in talks]
    threads = [model.runtime.new() for _ in talks]
    for said in zip(*map(lines, talks), strict=True):
        for chat, line in zip(chats, said, strict=True):
            chat.messages.append(Message("user", line))
        contexts = [model.contexts.build(Request(chat, len(chat.messages), seed=0)) for chat in chats]
        drafts = [model.begin(t, context, decoding) for t, context in zip(threads, contexts, strict=True)]
        while active := [draft for draft in drafts if not draft.done]:
            step(model.runtime, active)
        threads = [draft.threads[-1] for draft in drafts]
        for chat, draft in zip(chats, drafts, strict=True):
            chat.messages.append(Message("assistant", model.finish(draft).text))


def theirs(peers: Peers, engine: Callable[[], Write], talks: Sequence[Dialogue]) -> None:
    for talk in talks:
        peers.converse(engine(), talk.persona("assistant").facts, lines(talk))


def divergence(fast: Model, exact: Model, talks: Sequence[Dialogue]) -> float:
    """The mean KL from the float model, over the tokens of each dialogue's last two turns."""

    def log_probabilities(model: Model, request: Request) -> np.ndarray:
        context = model.contexts.build(request)
        target = model.contexts.layout.target(
            request.dialogue.messages[request.turn].content, len(context.ids)
        )
        threads, _ = branch(
            model.runtime, [(model.runtime.new(), context.ids + target[:-1], context.opening)]
        )
        logits = model.runtime.logits(threads, [len(target)])
        return logits - log_total(logits)[:, None]

    found = []
    for request in (Request(d, t, d.messages[t].role) for d in talks for t in d.scored_turns()[-2:]):
        wanted = log_probabilities(exact, request)
        found += (np.exp(wanted) * (wanted - log_probabilities(fast, request))).sum(-1).tolist()
    return statistics.mean(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    talks = [talk for talk in rejoinder.read(arguments.data).dialogues if len(lines(talk)) == 8][:8]
    fresh, exact = partial(rejoinder.load, arguments.model, "onnx"), rejoinder.load(arguments.model, "torch")
    fast, times = fresh(), {}

    with TemporaryDirectory() as scratch:
        peers = Peers(fast.info.recipe.backbone.name, TOKENS, Path(scratch))
        # Each of our sides has a model of its own, or it would find its sentences already encoded.
        sides = {
            "llama.cpp Q8_0": (partial(theirs, peers, peers.llama_cpp), talks),
            "transformers generate": (partial(theirs, peers, peers.transformers), talks[:2]),
            "onnx runtime": (partial(ours, fast), talks),
            "onnx, eight at once": (partial(together, fresh()), talks),
            "onnx, explained": (partial(ours, fresh(), explain=True), talks[:2]),
            "torch runtime": (partial(ours, exact), talks[:1]),
        }
        if fast.info.recipe.directed_factors:
            sides["onnx, directed"] = (partial(ours, fresh(), emotion="joy"), talks[:4])
        for name, (side, some) in sides.items():
            side([Dialogue([Message("user", "A line to warm up with.")])] * 2)
            times[name] = seconds(partial(side, some)) / sum(len(lines(talk)) for talk in some)
        peers.llama.close()
    for name, own in times.items():
        ratios = (f"{times[peer] / own:.2f}x {peer}" for peer in list(times)[:2])
        print(f"{name:22} {1000 * own:5.0f} ms a turn: {', '.join(ratios)}")

    chat = fast.chat(talks[0].persona("assistant"), seed=0, **FIXED)
    turns = [seconds(partial(chat.reply, line)) for line in islice(cycle(lines(talks[0])), 110)]
    early, late = (1000 * statistics.mean(turns[middle - 9 : middle + 10]) for middle in (10, 100))
    print(f"Near turn 10: {early:.0f} ms; near 100: {late:.0f} ms; most: {1000 * max(turns):.0f} ms")
    print(f"Mean KL from the float model: {divergence(fast, exact, talks):.4f} nats")


if __name__ == "__main__":
    main()
