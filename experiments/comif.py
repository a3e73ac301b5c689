"""CoMIF's Tables 2 to 4. Run it again to go on after an interruption.

python experiments/comif.py --spc TRAIN VALID --personachat TRAIN VALID --minutes 6
"""

from running import Experiment, System, command, parser, read
from tables import write_tables

from rejoinder.evaluation import Judges
from rejoinder.recipe import load_recipe


def systems(llama: str, commonsense: str, paper_history: bool) -> dict[str, System]:
    # Nine turns for the decoder take a pass for nearly every reply, which a time budget cannot afford.
    history = {"layout.history_turns": 9} if paper_history else {}
    small = ("gpt2", "comif", "comif-no-persona", "comif-no-emotion", "comif-no-topic", "paa")
    not_llama = "" if "llama-3-8b" in llama.lower() else f"{llama.rpartition('/')[2]} for Llama 3"
    not_comet = "" if "comet" in commonsense.lower() else f"{commonsense.rpartition('/')[2]} for COMET"
    return {
        **{name: System(name, history) for name in small},
        "empsoa": System("empsoa", {"baseline.commonsense": commonsense}, not_comet),
        **{
            name: System(name, history | {"backbone.name": llama}, not_llama)
            for name in ("llama-prompt", "llama-lora", "comif-star")
        },
    }


def main() -> None:
    options = parser(__doc__)
    for name in ("--spc", "--personachat"):
        options.add_argument(name, nargs=2, metavar=("TRAIN", "TEST"))
    options.add_argument("--llama", default=load_recipe("llama-prompt").backbone.name)
    options.add_argument("--commonsense", default=load_recipe("empsoa").baseline.commonsense)
    options.add_argument("--bertscore-model", default="FacebookAI/roberta-large")
    arguments = options.parse_args()
    # A baseline validates at a pass for each reply, which would take much of a short budget.
    experiment = Experiment("comif", arguments, 1, Judges(bertscore_model=arguments.bertscore_model))
    rows = systems(arguments.llama, arguments.commonsense, paper_history=not arguments.minutes)
    given = {name: getattr(arguments, name) for name in ("spc", "personachat")}
    experiment.run([(read(name, *files), rows) for name, files in given.items() if files])
    print(write_tables(experiment, rows))


if __name__ == "__main__":
    command(main)
