"""Beginning a run from a trained model, its parent: the packaged starter, or one that the user names."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from rejoinder.errors import RejoinderError
from rejoinder.info import STARTER, WEIGHTS_FILE, ModelInfo, damaged, read_info
from rejoinder.model.network import Network
from rejoinder.recipe import Recipe, pinned


def resolved(recipe: Recipe, bare: bool, named: Path | None = None) -> tuple[Recipe, Path | None]:
    """The recipe on its parent's revision of the backbone, and that parent, if there is one that fits."""
    parent = named or (STARTER if recipe.training.starter and not bare else None)
    theirs = read_info(parent).recipe if parent else None
    if theirs and _fits(theirs, recipe):
        backbone = recipe.backbone.model_copy(update={"revision": theirs.backbone.revision})
        # A model that descends from the starter goes on with its labels and its gentler rate.
        descends = parent == STARTER or theirs.training.starter
        training = recipe.training.model_copy(update={"starter": descends})
        return recipe.model_copy(update={"backbone": backbone, "training": training}), parent
    if named:
        raise RejoinderError(
            f"{named} has another backbone or adapter than this recipe. Leave out --recipe, --backbone "
            "and backbone settings to go on with its own."
        )
    training = recipe.training.model_copy(update={"starter": False})
    return recipe.model_copy(update={"training": training}), None


def _fits(parent: Recipe, child: Recipe) -> bool:
    def shape(recipe: Recipe) -> dict[str, Any]:
        free = {"revision", "dropout", "diversity_weight"}
        return pinned(recipe, None).model_dump(
            include={"backbone", "baseline"}, exclude={"backbone": free, "baseline": free}
        )

    return shape(parent) == shape(child) and child.backbone.revision in (None, parent.backbone.revision)


def inherit(info: ModelInfo, parent: Path) -> None:
    """Put the parent's classes before the data's own, and count its dialogues as trained on."""
    theirs = read_info(parent)
    for name, classes in info.classes.items():
        info.classes[name] = list(dict.fromkeys([*theirs.classes.get(name, ()), *classes]))
    info.training.inherited = list(dict.fromkeys(theirs.training.inherited + theirs.training.seen))


@torch.no_grad()
def copy_parent(network: Network, info: ModelInfo, parent: Path) -> None:
    """Take its backbone's weights, and the stages to which the recipe only adds. The rest starts afresh."""
    theirs = read_info(parent)

    def graph(model: ModelInfo) -> tuple[object, ...]:
        factors = [(f.name, f.adapt) for f in model.recipe.factors[: len(theirs.recipe.factors)]]
        return factors, model.encoder, model.recipe.graph.width, model.recipe.graph.heads

    def block(model: ModelInfo) -> object:
        return model.recipe.keywords and model.recipe.keywords.model_dump(include={"mask", "layers", "heads"})

    taken: tuple[str, ...] = ("backbone.", "baseline.")
    taken += ("graph.", "adaptation.") if graph(theirs) == graph(info) else ()
    taken += ("keyword_",) if block(theirs) == block(info) else ()
    parameters = network.trained_parameters()
    try:
        for name, weights in load_file(parent / WEIGHTS_FILE).items():
            if name.startswith(taken):
                # More classes are more rows, and more factors more columns.
                parameters[name][tuple(map(slice, weights.shape))] = weights
    except (SafetensorError, KeyError) as error:
        raise damaged(parent / WEIGHTS_FILE, error) from error
