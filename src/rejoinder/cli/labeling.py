"""The `label` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rejoinder.cli.app import Overwrite, app
from rejoinder.cli.data import Columns, Encoding, Responses, Speaker, read_options
from rejoinder.console import note, progress
from rejoinder.files import check_output

_DIALOGUES_A_STEP = 32


class KeywordTool(StrEnum):
    JIEBA = "jieba"
    HANLP = "hanlp"


@app.command()
def label(
    data: Annotated[Path, typer.Argument(help="Dialogues, in any format that a reader knows.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The JSON Lines to write.")],
    emotion_model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A Hugging Face classifier, by name or folder, for the emotions."),
    ] = None,
    thresholds: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A JSON object of emotions and their thresholds.")
    ] = None,
    keyword_tool: Annotated[
        KeywordTool, typer.Option(help="What finds Chinese keywords.")
    ] = KeywordTool.JIEBA,
    overwrite: Overwrite = False,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
) -> None:
    """Add emotions, topics and keywords to each message. Labels already there are kept."""
    from rejoinder.dialogue import read, write
    from rejoinder.labeling import Labeller

    check_output(output, overwrite)
    corpus = read(data, read_options(encoding, speaker, columns, responses))
    note(corpus.summary())
    labeller = Labeller(
        corpus.language, emotion_model=emotion_model, thresholds=thresholds, keyword_tool=keyword_tool.value
    )
    with progress() as display:
        for start in display.track(
            range(0, len(corpus.dialogues), _DIALOGUES_A_STEP), description="Labelling"
        ):
            labeller.label(corpus.dialogues[start : start + _DIALOGUES_A_STEP])
    write(corpus.dialogues, output)
    note(f"Wrote {output}.")
