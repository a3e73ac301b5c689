"""The commands that make models."""

import json
from pathlib import Path
from typing import Annotated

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
from rejoinder.cli.data import Columns, Encoding, Responses, Speaker, read_options


@app.command()
def train(
    data: Annotated[str, typer.Argument(help="The dialogues to learn from.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder to write.")],
    recipe: RecipeName = None,
    backbone: BackboneName = None,
    assignments: Assignments = None,
    minutes: Annotated[float | None, typer.Option(help="Finish the whole command in this time.")] = None,
    steps: Annotated[int | None, typer.Option(help="Train this many steps.")] = None,
    valid: Annotated[str | None, typer.Option(help="Validation data. By default, a slice of DATA.")] = None,
    persona: DefaultPersona = None,
    bare: Annotated[
        bool, typer.Option("--bare", help="Start from the backbone, not from the starter model.")
    ] = False,
    parent: Annotated[
        Path | None, typer.Option("--from", metavar="MODEL", help="Start from this model, with its recipe.")
    ] = None,
    seed: Seed = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")] = False,
    overwrite: Overwrite = False,
    encoding: Encoding = "utf-8",
    speaker: Speaker = None,
    columns: Columns = None,
    responses: Responses = None,
) -> None:
    """Label what needs it, and train a model."""
    from rejoinder.api import fit
    from rejoinder.recipe import parse_overrides

    fit(
        data,
        output,
        recipe=recipe,
        backbone=backbone,
        settings=parse_overrides(assignments or []),
        minutes=minutes,
        steps=steps,
        valid=valid,
        persona=persona,
        bare=bare,
        parent=parent,
        seed=seed,
        resume=resume,
        overwrite=overwrite,
        reading=read_options(encoding, speaker, columns, responses),
    )


@app.command()
def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")],
    model: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="By default, the starter.")] = None,
) -> None:
    """Write a self-contained folder that runs without torch."""
    from rejoinder import loading
    from rejoinder.console import note

    loading.export(model, output)
    note(f"The exported model is in {output}.")


@app.command()
def recipes(
    name: Annotated[str | None, typer.Argument(help="Print this recipe, to copy and change.")] = None,
    as_json: Json = False,
) -> None:
    """List the recipes, or print one."""
    from rejoinder.recipe import load_recipe, recipe_names, recipe_text

    if name is not None:
        print(load_recipe(name).model_dump_json() if as_json else recipe_text(name).rstrip())
    elif as_json:
        print(json.dumps({"recipes": recipe_names()}))
    else:
        for known in recipe_names():
            print(f"{known:18}{load_recipe(known).description}")
