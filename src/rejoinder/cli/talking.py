"""The commands that make models speak."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from rejoinder.cli.app import DefaultPersona, Overwrite, Seed, app
from rejoinder.cli.data import Columns, Encoding, Responses, Speaker, read_options
from rejoinder.console import note
from rejoinder.errors import RejoinderError
from rejoinder.language import Language, detect_language

ModelFolder = Annotated[
    Path | None,
    typer.Argument(metavar="[MODEL]", help="A folder that `train` wrote. By default, the starter."),
]
Temperature = Annotated[float | None, typer.Option(help="0 always takes the likeliest token.")]
TopP = Annotated[float | None, typer.Option(help="Sample among the likeliest tokens that make this share.")]
MaxTokens = Annotated[int | None, typer.Option(help="The longest reply.")]
Emotion = Annotated[str | None, typer.Option(help="The emotion that replies are to show.")]
Topic = Annotated[str | None, typer.Option(help="A word or phrase that replies are to bring up.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="FACTOR=VALUE", help="Direct another factor. Repeatable."),
]
Strength = Annotated[float | None, typer.Option(help="How hard to direct: 1 is gentle, and 4 forceful.")]
Ban = Annotated[list[str] | None, typer.Option(metavar="WORD", help="Never say this. Repeatable.")]
Explain = Annotated[bool, typer.Option("--explain", help="Show what moved each token.")]

_SAMPLE = Path(__file__).parents[1] / "sample" / "dialogues.jsonl"
# Neither persona is in the sample.
_DEMO_CHATS = {
    "I keep the inn at the crossroads. I distrust wizards. I am proud of my mutton stew.": [
        "Good evening! What do you do here?",
        "What should I eat tonight?",
        "A wizard is travelling with me. Do you mind?",
    ],
    "I am a carpenter. I live in Oslo with my two daughters. I am afraid of dogs.": [
        "Hi! What is your job?",
        "Do you have a family?",
        "I lost my job today and I feel awful.",
    ],
}
_DEMO_DIRECTIONS: dict[str, dict[str, Any]] = {
    "/emotion annoyance": {"emotion": "annoyance"},
    "/topic snow": {"topic": "snow"},
    "/explain": {"explain": True},
}


@app.command()
def chat(
    model: ModelFolder = None,
    persona: Annotated[
        str | None,
        typer.Option(metavar="TEXT_OR_FILE", help="Who the model is: text, a text file or a card."),
    ] = None,
    history: Annotated[Path | None, typer.Option(help="Pick up a conversation that /save wrote.")] = None,
    emotion: Emotion = None,
    topic: Topic = None,
    labels: Labels = None,
    strength: Strength = None,
    ban: Ban = None,
    explain: Explain = False,
    seed: Annotated[int | None, typer.Option(min=0, help="Make the replies repeatable.")] = None,
    temperature: Temperature = None,
    top_p: TopP = None,
    max_tokens: MaxTokens = None,
) -> None:
    """Talk with a model in the terminal."""
    from rejoinder.cli.terminal import converse
    from rejoinder.dialogue import read_persona
    from rejoinder.loading import load

    speaker = None if persona is None else read_persona(persona)
    directions = {
        "emotion": emotion,
        "topic": topic,
        "labels": _pairs(labels),
        "strength": strength,
        "ban": ban,
    }
    decoding = {"temperature": temperature, "top_p": top_p, "max_tokens": max_tokens}
    loaded = load(model)
    if speaker and speaker.facts:
        _mind_language(loaded.info.language, detect_language(speaker.facts))
    converse(loaded.chat(speaker, history=history, seed=seed, explain=explain, **directions, **decoding))


def _mind_language(spoken: Language, given: Language) -> None:
    if given != spoken:
        names = {"en": "English", "zh": "Chinese"}
        note(f"This model speaks {names[spoken]}. For {names[given]}, train one on {names[given]} dialogues.")


def _pairs(labels: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in labels or () if "=" not in pair]:
        raise RejoinderError(f"Write --label {wrong[0]} as FACTOR=VALUE, as in act=question.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in labels or ())}


@app.command()
def reply(
    data: Annotated[str, typer.Option(help="The dialogues to continue.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The JSON Lines file to write.")],
    model: ModelFolder = None,
    persona: DefaultPersona = None,
    emotion: Emotion = None,
    topic: Topic = None,
    labels: Labels = None,
    strength: Strength = None,
    ban: Ban = None,
    explain: Explain = False,
    seed: Seed = 0,
    temperature: Temperature = None,
    top_p: TopP = None,
    max_tokens: MaxTokens = None,
    overwrite: Overwrite = False,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
) -> None:
    """Write the next assistant turn of each dialogue, in order."""
    from rejoinder.api import read_data, with_persona
    from rejoinder.console import progress
    from rejoinder.dialogue import read_persona
    from rejoinder.files import check_output, replacing
    from rejoinder.loading import load

    check_output(output, overwrite)
    dialogues, language = read_data(data, read_options(encoding, speaker, columns, responses))
    dialogues = with_persona(dialogues, read_persona(persona))
    if answered := sum(d.messages[-1].role == "assistant" for d in dialogues if d.messages):
        note(f"{answered:,} dialogues end with the assistant, who will speak again.")
    loaded = load(model)
    _mind_language(loaded.info.language, language)
    with progress() as display:
        task = display.add_task("Replying", total=len(dialogues))
        replies = loaded.reply(
            dialogues,
            seed=seed,
            on_progress=lambda done: display.advance(task, done),
            emotion=emotion,
            topic=topic,
            labels=_pairs(labels),
            strength=strength,
            ban=ban,
            explain=explain,
            temperature=temperature,
            top_p=top_p,
            max_tokens=max_tokens,
        )
    with replacing(output) as scratch, scratch.open("w", encoding="utf-8") as file:
        for dialogue, r in zip(dialogues, replies, strict=True):
            line = {"text": r.text, "emotion": r.emotion, "topics": r.topics, "keywords": r.keywords}
            why = {"facts": r.facts, "tokens": list(map(asdict, r.tokens))} if explain else {}
            rest = {"labels": r.labels, "forecast": r.forecast, "place": str(dialogue.place)}
            print(json.dumps(line | rest | why, ensure_ascii=False), file=file)


@app.command()
def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Keep the model in this folder.")
    ] = None,
    steps: Annotated[
        int, typer.Option(help="How long to train. The default is one pass over the sample.")
    ] = 28,
    overwrite: Overwrite = False,
) -> None:
    """Train on the bundled sample, show plain, directed and explained replies, then chat."""
    from rejoinder.api import train
    from rejoinder.cli.terminal import answer, converse

    with TemporaryDirectory() as scratch:
        model = train(_SAMPLE, output or Path(scratch, "demo"), steps=steps, overwrite=overwrite)
    for persona, lines in _DEMO_CHATS.items():
        print(f"\nPersona: {persona}")
        conversation = model.chat(persona, temperature=0)
        for line in lines:
            print(f"You: {line}")
            answer(conversation, line)
    persona, lines = next(iter(_DEMO_CHATS.items()))
    print(f"\nPersona: {persona}")
    for command, options in _DEMO_DIRECTIONS.items():
        print(f"You, after {command}: {lines[1]}")
        answer(model.chat(persona, temperature=0, **options), lines[1])
    if sys.stdin.isatty() and sys.stdout.isatty():
        print(f"\nYour turn. Persona: {persona}")
        converse(model.chat(persona))
