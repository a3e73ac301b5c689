"""The commands that work on data alone, and the options of every command that reads it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rejoinder.cli.app import (
    Assignments,
    BackboneName,
    DefaultPersona,
    Json,
    Overwrite,
    RecipeName,
    Seed,
    app,
)
from rejoinder.console import note
from rejoinder.errors import RejoinderError
from rejoinder.files import check_output

if TYPE_CHECKING:
    from rejoinder.dialogue import Dialogue, ReadOptions
    from rejoinder.dialogue.corpus import Report

Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file or folder of dialogues, or hf:owner/name on the hub.")
]
Encoding = Annotated[str, typer.Option(help="The data's text encoding, such as gbk or cp1252.")]
Speaker = Annotated[str | None, typer.Option(metavar="NAME", help="Whom to learn, where there are names.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=HEADER",
        help="A table's column for text, speaker, dialogue, turn or a kind of label. Repeatable.",
    ),
]
Responses = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The replies to DATA, line by line, as in STC.")
]


def read_options(
    encoding: str = "utf-8",
    speaker: str | None = None,
    columns: list[str] | None = None,
    responses: Path | None = None,
) -> "ReadOptions":
    """The values of the options above, as `read` takes them."""
    from rejoinder.dialogue import ReadOptions

    headers = {}
    for column in columns or []:
        field, _, header = (part.strip() for part in column.partition("="))
        if not field or not header:
            raise RejoinderError(f"--column {column} is not FIELD=HEADER. Write, say, --column text=Line.")
        headers[field.lower()] = header
    return ReadOptions(encoding, speaker, headers, responses)


@app.command("inspect")
def inspect_data(
    data: Data,
    as_json: Json = False,
    show: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Print N dialogues as a recipe sees them; ⟦this⟧ is learnt."),
    ] = 0,
    recipe: RecipeName = None,
    backbone: BackboneName = None,
    assignments: Assignments = None,
    persona: DefaultPersona = None,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
) -> None:
    """Show what was read, and what was skipped or changed, with places."""
    from rejoinder.dialogue import read, read_persona

    corpus = read(data, read_options(encoding, speaker, columns, responses))
    statistics, sequences = corpus.statistics(), []
    if show:
        from rejoinder.api import choose_recipe, prepare
        from rejoinder.recipe import parse_overrides
        from rejoinder.training.preview import preview

        chosen = choose_recipe(corpus.language, recipe, backbone, parse_overrides(assignments or []))
        sequences = list(preview(prepare(corpus.dialogues[:show], chosen, read_persona(persona)), chosen))
    if not as_json:
        print(corpus.summary(places=5))
        for name, value in statistics.items():
            print(f"{name.replace('_', ' ').capitalize()}: {'none given' if value is None else value}")
        for sequence in sequences:
            print(sequence)
        return
    result = {
        "format": corpus.format,
        "language": corpus.language,
        "dialogues": len(corpus.dialogues),
        "messages": corpus.messages,
        "skipped": corpus.skipped,
        "statistics": statistics,
        "reasons": [
            {
                "action": entry.action,
                "reason": entry.reason,
                "count": entry.count,
                "places": [str(place) for place in entry.places],
            }
            for entry in corpus.reasons
        ],
    }
    print(json.dumps(result | ({"sequences": sequences} if show else {})))


@app.command("split")
def split_data(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write in.")],
    cleaned: Annotated[
        bool,
        typer.Option("--clean", help="Drop emoji, squeeze symbols, lower-case; also write test-original."),
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
) -> None:
    """De-duplicate, and write train, valid and test at 8:1:1."""
    from rejoinder.dialogue import read, write
    from rejoinder.dialogue.corpus import Report

    if output.is_file():
        raise RejoinderError(f"{output} is a file. Name a folder to write in.")
    paths = {name: output / f"{name}.jsonl" for name in ("train", "valid", "test", "test-original")}
    for path in paths.values():
        check_output(path, overwrite)
    corpus = read(data, read_options(encoding, speaker, columns, responses))
    note(corpus.summary())
    report = Report()
    parts = _parts(corpus.dialogues, cleaned, seed, report)
    for entry in report.reasons():
        note(f"  {entry.describe(2)}")
    for name, path in paths.items():
        if name in parts:
            write(parts[name], path)
            print(f"{path}: {len(parts[name]):,} dialogues")
        elif path.exists():
            note(f"{path} is from an earlier split, and may overlap this one's training part.")


def _parts(
    dialogues: "list[Dialogue]", cleaned: bool, seed: int, report: "Report"
) -> "dict[str, list[Dialogue]]":
    from rejoinder.dialogue import clean, deduplicate, split

    if not cleaned:
        return split(deduplicate(dialogues, report), seed)
    pairs = [(copy, original) for original in dialogues for copy in clean([original], report)]
    originals = {id(copy): original for copy, original in pairs}
    parts = split(deduplicate((copy for copy, _ in pairs), report), seed)
    return parts | {"test-original": [originals[id(copy)] for copy in parts["test"]]}
