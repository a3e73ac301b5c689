"""KAT's Tables 2 and 4 to 6. Run it again to go on after an interruption.

    python experiments/kat.py --dailydialog TRAIN VALID --stc TRAIN VALID --minutes 6 \\
        --backbone google-bert/bert-base-chinese
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from running import Experiment, System, command, parser, read
from tables import write_tables

from rejoinder.dialogue import clean

# A masked language model must first learn to write from left to right, which these settings hasten.
STAND_IN = {"training.learning_rate": 1.5e-4, "training.warmup_steps": 50, "backbone.dropout": False}
# Enough validations to tell when a row converges.
CHECKS = 6
ON_STC = ("cdial-gpt", "kat-enhance", "kat")


def systems(backbone: str | None) -> dict[str, System]:
    """With another `backbone`, the rows of all the CDial-GPTs collapse into its own."""
    scratch = {name: System(name) for name in ("transformer-dec", "transformer-ed")}
    if backbone:
        stand_in = f"{backbone.rpartition('/')[2]} for CDial-GPT"
        return {n: System(n, STAND_IN | {"backbone.name": backbone}, stand_in) for n in ON_STC} | scratch
    return scratch | {
        "cdial-gpt-large": System("cdial-gpt-large", {"training.epochs": 17}),
        "cdial-gpt": System("cdial-gpt", {"training.epochs": 17}),
        "kat-enhance": System("kat-enhance"),
        "kat": System("kat"),
        "cdial-gpt2": System("cdial-gpt2", {"training.epochs": 27}),
        "kat-enhance-gpt2": System("cdial-gpt2", {"training.epochs": 20, "keywords.mask": "extractor"}),
        "kat-gpt2": System("cdial-gpt2", {"training.epochs": 20, "keywords.mask": "predicted"}),
    }


def changed(
    rows: Mapping[str, System], names: Iterable[str], settings: Mapping[str, Any]
) -> dict[str, System]:
    return {name: replace(rows[name], settings={**rows[name].settings, **settings}) for name in names}


def main() -> None:
    options = parser(__doc__)
    for name in ("--dailydialog", "--stc"):
        options.add_argument(name, nargs=2, metavar=("TRAIN", "TEST"))
    options.add_argument("--backbone", help="a Chinese model to stand in for every CDial-GPT")
    arguments = options.parse_args()
    rows, jobs = systems(arguments.backbone), []
    if arguments.minutes:
        # A rate that falls with the clock would make a slower system seem to converge in fewer steps.
        rows = changed(rows, rows, {"training.decay": False})
    if arguments.dailydialog:
        data = read("dailydialog", *arguments.dailydialog)
        jobs.append((replace(data, tests={"dailydialog": clean(data.tests["dailydialog"])}), rows))
    if arguments.stc:
        data = read("stc", *arguments.stc)
        tests = {"stc-original": data.tests["stc"], "stc-clean": clean(data.tests["stc"])}
        own = {} if arguments.backbone else {"training.learning_rate": 6e-5, "training.epochs": 10}
        jobs.append((replace(data, tests=tests), changed(rows, ON_STC, own)))
    experiment = Experiment("kat", arguments, CHECKS)
    experiment.run(jobs)
    print(write_tables(experiment, rows))


if __name__ == "__main__":
    command(main)
