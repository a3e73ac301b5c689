"""How soon `train --bare` reaches the perplexity that TRL reaches in ten minutes, on SPC.

Our time includes reading the file, labelling with a cold cache, validating and saving; the peer is handed
its dialogues. Both are scored on the same replies, each under its own template, and both losses are divided
by the peer's count of tokens.
"""

import argparse
import math
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from peers.tuning import likelihood, tuned

import rejoinder
from rejoinder.decoding.types import Request
from rejoinder.recipe import load_recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("valid")
    parser.add_argument("--minutes", type=float, default=10, help="the peer's")
    parser.add_argument(
        "--ratios", type=float, nargs="+", default=[2.5, 2, 1.5], help="tried until one holds"
    )
    arguments = parser.parse_args()
    valid = rejoinder.read(arguments.valid).dialogues[:30]
    # More than it can reach, and few enough to tokenize at once.
    some = rejoinder.read(arguments.train).dialogues[::8]
    trainer = tuned(load_recipe("default").backbone.name, some, 60 * arguments.minutes)
    target, tokens = likelihood(trainer, valid)
    print(
        f"TRL, {arguments.minutes:g} minutes, {trainer.state.global_step} dialogues: "
        f"perplexity {math.exp(target / tokens):.3f}"
    )

    requests = [
        Request(d, turn, generate=False, score=(message.content,))
        for d in valid
        for turn, message in enumerate(d.messages)
        if turn and message.role == "assistant"
    ]
    for ratio in arguments.ratios:
        with TemporaryDirectory() as scratch:
            os.environ["REJOINDER_CACHE"] = scratch
            folder, minutes = Path(scratch, "model"), arguments.minutes / ratio
            rejoinder.fit(arguments.train, folder, minutes=minutes, bare=True)
            model = rejoinder.load(folder, "torch")
            nll = sum(result.likelihoods[0].nll for result in model.run(requests))
        print(
            f"Rejoinder, {minutes:.1f} minutes ({ratio:g}x), {len(model.info.training.seen)} dialogues: "
            f"perplexity {math.exp(nll / tokens):.3f}"
        )
        if nll <= target:
            return


if __name__ == "__main__":
    main()
