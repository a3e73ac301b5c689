"""The `score` and `evaluate` commands."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from rejoinder.cli.app import Json, Overwrite, Seed, app
from rejoinder.cli.data import Columns, Encoding, Responses, Speaker, read_options
from rejoinder.console import note
from rejoinder.errors import RejoinderError
from rejoinder.files import check_output, replacing
from rejoinder.language import Language

ProtocolName = Annotated[
    str, typer.Option(metavar="NAME", help="Whose definitions to follow: default, comif or kat.")
]
ScoredLanguage = Annotated[Language | None, typer.Option(help="Detected from the references if not given.")]
BertScore = Annotated[bool, typer.Option("--bertscore", help="Add BERTScore, which is slow.")]
BertScoreModel = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="BERTScore's encoder, if not roberta-large or bert-base-chinese."),
]
BertScoreLayer = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The encoder's layer, if not its usual one.")
]
ExamplesOut = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write each example's reply and scores as JSON Lines.")
]


@app.command()
def score(
    replies: Annotated[
        Path, typer.Argument(metavar="REPLIES", help="One reply a line, or the .jsonl that `reply` writes.")
    ],
    references: Annotated[Path, typer.Argument(metavar="REFERENCES", help="One reference a line.")],
    protocol: ProtocolName = "default",
    language: ScoredLanguage = None,
    bertscore: BertScore = False,
    bertscore_model: BertScoreModel = None,
    bertscore_layer: BertScoreLayer = None,
    seed: Seed = 0,
    examples_out: ExamplesOut = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score any system's replies against references, from 0 to 100."""
    from rejoinder import evaluation
    from rejoinder.evaluation.scoring import read_replies
    from rejoinder.evaluation.table import print_table

    _check_outputs([examples_out], [replies, references], overwrite)
    scores = evaluation.score(
        read_replies(replies),
        read_replies(references),
        protocol=protocol,
        language=language,
        judges=evaluation.Judges(bertscore, bertscore_model, bertscore_layer),
        seed=seed,
    )
    if as_json:
        print(json.dumps(scores.to_json(), ensure_ascii=False))
    else:
        print_table([scores.row], scores.protocol)
    if examples_out:
        _write_records(scores.records(), examples_out)


@app.command()
def evaluate(
    data: Annotated[Path, typer.Option("--data", metavar="DATA", help="The dialogues to evaluate on.")],
    models: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[MODEL]...", help="Model folders, the baseline first. By default, the starter."
        ),
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Take the first N dialogues.")] = None,
    examples: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Take the first N examples (turns to predict).")
    ] = None,
    protocol: ProtocolName = "default",
    no_replies: Annotated[
        bool, typer.Option("--no-replies", help="Generate nothing: perplexity, hits@1 and labels only.")
    ] = False,
    only_replied: Annotated[
        bool, typer.Option("--only-replied", help="Score only the turns that the protocol replies to.")
    ] = False,
    hits: Annotated[
        bool | None,
        typer.Option(
            "--hits/--no-hits",
            help="hits@1 is taken if the data has candidates. --hits draws 19 where it has none.",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="FACTOR", help="Also score without this factor. Repeatable.")
    ] = None,
    shuffle: Annotated[
        list[str] | None,
        typer.Option(metavar="FACTOR", help="Also score with another dialogue's signal. Repeatable."),
    ] = None,
    bertscore: BertScore = False,
    bertscore_model: BertScoreModel = None,
    bertscore_layer: BertScoreLayer = None,
    consistency: Annotated[
        bool, typer.Option("--consistency", help="Add persona consistency by an NLI model, which is slow.")
    ] = False,
    nli_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="The NLI model, if not facebook/bart-large-mnli.")
    ] = None,
    temperature: Annotated[float | None, typer.Option(help="Override the temperature; 0 is greedy.")] = None,
    top_p: Annotated[float | None, typer.Option(help="Override the nucleus; 1 is off.")] = None,
    top_k: Annotated[int | None, typer.Option(help="Override top-k; 0 is off.")] = None,
    min_tokens: Annotated[int | None, typer.Option(help="Override a reply's least length.")] = None,
    max_tokens: Annotated[int | None, typer.Option(help="Override a reply's greatest length.")] = None,
    no_repeat_ngram: Annotated[int | None, typer.Option(help="Override the n-gram ban; 0 is off.")] = None,
    repeat_penalty: Annotated[float | None, typer.Option(help="Override the penalty; 1 is off.")] = None,
    language: ScoredLanguage = None,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
    seed: Seed = 0,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a one-page HTML report.")] = None,
    examples_out: ExamplesOut = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Score models on the same examples, and compare them with paired intervals."""
    from rejoinder import evaluation
    from rejoinder.dialogue import read
    from rejoinder.evaluation.table import print_table
    from rejoinder.info import STARTER

    _check_outputs([report, examples_out], [data, responses], overwrite)
    corpus = read(data, read_options(encoding, speaker, columns, responses))
    note(corpus.summary())
    overrides = {
        "temperature": temperature,
        "top_p": top_p,
        "top_k": top_k,
        "min_tokens": min_tokens,
        "max_tokens": max_tokens,
        "no_repeat_ngram": no_repeat_ngram,
        "repeat_penalty": repeat_penalty,
    }
    result = evaluation.evaluate(
        models or [STARTER],
        corpus.dialogues,
        limit=limit,
        examples=examples,
        protocol=protocol,
        decoding=overrides,
        replies=not no_replies,
        only_replied=only_replied,
        hits=hits,
        drop=drop or (),
        shuffle=shuffle or (),
        judges=evaluation.Judges(bertscore, bertscore_model, bertscore_layer, consistency, nli_model),
        language=language or corpus.language,
        seed=seed,
    )
    result.protocol["data"] = data.name
    # The figures come first, so that a file that cannot be written does not lose a long run.
    if as_json:
        print(json.dumps(result.to_json(), ensure_ascii=False))
        for text in result.notes:
            note(f"Note: {text}")
    else:
        print_table(result.rows, result.protocol, result.notes)
    if examples_out:
        _write_records(result.records(), examples_out)
    if report:
        evaluation.write_report(result, report)
        note(f"Wrote {report}.")


def _check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], overwrite: bool) -> None:
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise RejoinderError(f"{path} is named twice. Give each output a file of its own.")
        taken.add(path.resolve())
        check_output(path, overwrite)


def _write_records(records: Iterable[dict[str, Any]], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    note(f"Wrote {path}.")
