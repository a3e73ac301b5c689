"""Recipes: the settings that make a system, read from TOML and checked before any work."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from rejoinder.dialogue.types import Dialogue
from rejoinder.errors import RejoinderError

PERSONA = "persona"
KEYWORDS = "keywords"
EMOTION = "emotion"
TOPIC = "topic"
# DailyDialog's other six labels have the same names in GoEmotions, which the starter uses.
_STARTER_EMOTIONS = {"happiness": "joy"}
_PACKAGED = Path(__file__).with_name("recipes")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_mistyped_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, cls.model_fields)}")
        return values

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: str) -> Self:
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = [
                ": ".join(
                    filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")])
                )
                for e in error.errors()
            ]
            raise RejoinderError(f"{source}: {'; '.join(problems)}") from None


class Width(Settings):
    width: int = Field(ge=1)
    heads: int = Field(ge=1)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class Shape(Width):
    layers: int = Field(ge=1)


class BackboneSettings(Settings):
    name: str
    revision: str | None = None
    architecture: str | None = None
    train: Literal["all", "lora", "none"] = "all"
    lora_rank: int = Field(default=16, ge=1)
    dropout: bool = True
    scratch: Shape | None = None


class LayoutSettings(Settings):
    persona_in_prompt: bool = False
    history_turns: int = Field(default=0, ge=0)
    history_tokens: int = Field(default=768, ge=16)


class Factor(Settings):
    """The persona, or any kind of per-message label."""

    name: str = Field(pattern=r"^\w[\w -]*$")
    adapt: bool = True
    direct: bool = True
    max_classes: int = Field(default=3000, ge=1)
    history_weight: float = Field(default=1.0, ge=0)
    next_weight: float = Field(default=1.0, ge=0)


class GraphSettings(Width):
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    encoder_zh: str = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    width: int = Field(default=128, ge=2, multiple_of=2)
    heads: int = Field(default=4, ge=1)
    turns: int = Field(default=9, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)


class KeywordSettings(Settings):
    mask: Literal["predicted", "extractor"] = "predicted"
    layers: int = Field(default=1, ge=1)
    heads: int = Field(default=8, ge=1)
    weight: float = Field(default=1.0, ge=0)
    smoothing: float = Field(default=0.1, ge=0, lt=1)


class BaselineSettings(Settings):
    kind: Literal["empsoa", "paa", "prompt", "transformer-ed"]
    layers: int = Field(default=4, ge=1)
    heads: int = Field(default=4, ge=1)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    commonsense: str = ""
    diversity_weight: float = Field(default=1.5, ge=0)


class LabelingSettings(Settings):
    emotion_model: str | None = None
    keyword_tool: Literal["jieba", "hanlp"] = "jieba"


class TrainingSettings(Settings):
    learning_rate: float = Field(default=1e-4, gt=0)
    stage_learning_rate: float | None = Field(default=None, gt=0)
    warmup_steps: int = Field(default=8, ge=1)
    decay: bool = True
    batch_replies: int = Field(default=12, ge=1)
    epochs: int = Field(default=10, ge=1)
    minutes: float | None = Field(default=None, gt=0)
    patience: int = Field(default=2, ge=1)
    checks: int = Field(default=3, ge=1)
    valid_replies: int = Field(default=400, ge=1)
    checkpoint_minutes: float = Field(default=5, ge=0)
    generation_weight: float = Field(default=1.0, gt=0)
    clean: bool = False
    plan_share: float = Field(default=0, ge=0, le=1)
    starter: bool = False
    starter_rate: float = Field(default=0.25, gt=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    shortlist: int = Field(default=0, ge=0)
    shard: bool = False


class Decoding(Settings):
    temperature: float = Field(default=1.0, ge=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    top_k: int = Field(default=0, ge=0)
    min_tokens: int = Field(default=1, ge=0)
    max_tokens: int = Field(default=64, ge=1)
    no_repeat_ngram: int = Field(default=0, ge=0)
    repeat_penalty: float = Field(default=1.0, ge=1)
    echo_penalty: float = Field(default=1.0, ge=1)
    presence_penalty: float = Field(default=0, ge=-2, le=2)
    frequency_penalty: float = Field(default=0, ge=-2, le=2)
    strength: float = Field(default=3.0, ge=0, le=10)

    def but(self, **changes: float | None) -> "Decoding":
        """These settings with some changed. None leaves a setting as it is."""
        given = {key: value for key, value in changes.items() if value is not None}
        return Decoding.checked(self.model_dump() | given, "Decoding settings")


class Recipe(Settings):
    name: str
    description: str = ""
    backbone: BackboneSettings
    layout: LayoutSettings = LayoutSettings()
    factors: tuple[Factor, ...] = ()
    graph: GraphSettings = GraphSettings()
    keywords: KeywordSettings | None = None
    baseline: BaselineSettings | None = None
    labeling: LabelingSettings = LabelingSettings()
    training: TrainingSettings = TrainingSettings()
    decoding: Decoding = Decoding()

    @model_validator(mode="after")
    def _is_trainable(self) -> Self:
        names = [factor.name for factor in self.factors]
        if len(set(names)) < len(names) or KEYWORDS in names:
            raise ValueError(f"factors need distinct names other than {KEYWORDS!r}")
        if self.backbone.train == "none" and not (self.keywords or self.adapted_factors or self.baseline):
            raise ValueError("a frozen backbone needs a factor or a keyword block to train")
        if self.backbone.train == "none" and self.directed_factors:
            raise ValueError("a frozen backbone cannot learn to follow plans: set training.plan_share to 0")
        if self.backbone.scratch and self.backbone.train != "all":
            raise ValueError("a backbone from scratch needs backbone.train = 'all'")
        return self

    @model_validator(mode="after")
    def _baseline_stands_alone(self) -> Self:
        if self.baseline is None:
            return self
        kind = self.baseline.kind
        if self.keywords or self.adapted_factors or self.directed_factors or self.layout.persona_in_prompt:
            raise ValueError("a baseline has no keyword block, adapted factor, plans or persona_in_prompt")
        if [factor.name for factor in self.factors] != [EMOTION] * (kind == "empsoa"):
            raise ValueError("empsoa has the one factor 'emotion', and other baselines have none")
        if self.training.shard and kind != "prompt":
            raise ValueError(f"{kind} cannot be sharded")
        return self

    def rename_labels(self, dialogues: Iterable[Dialogue]) -> None:
        """Give the data's labels, in place, the names that this recipe's models have for them."""
        if not self.training.starter:
            return
        for message in (m for dialogue in dialogues for m in dialogue.messages):
            if EMOTION in message.labels:
                message.labels[EMOTION] = [_STARTER_EMOTIONS.get(e, e) for e in message.labels[EMOTION]]
            message.directed = tuple(
                replace(d, plan=d.plan | {EMOTION: _STARTER_EMOTIONS[d.plan[EMOTION]]})
                if d.plan.get(EMOTION) in _STARTER_EMOTIONS
                else d
                for d in message.directed
            )

    @property
    def label_factors(self) -> list[Factor]:
        return [factor for factor in self.factors if factor.name != PERSONA]

    @property
    def adapted_factors(self) -> list[str]:
        """The factors whose signals enter post-adaptation."""
        return [factor.name for factor in self.factors if factor.adapt]

    @property
    def influences(self) -> tuple[str, ...]:
        """What reaches an undirected reply, and so can be dropped or shuffled."""
        reads = self.baseline.kind in ("paa", "prompt") if self.baseline else self.layout.persona_in_prompt
        names = [PERSONA] * reads + self.adapted_factors
        return tuple(dict.fromkeys(names + [KEYWORDS] * bool(self.keywords)))

    @property
    def directed_factors(self) -> list[str]:
        """The factors that a plan may name."""
        return [factor.name for factor in self.label_factors if factor.direct and self.training.plan_share]


def pinned(recipe: Recipe, revision: str | None) -> Recipe:
    """The recipe with its models fixed, so that the result loads the same from any folder on any day."""

    def anchored(name: str) -> str:
        return os.path.realpath(name) if Path(name).is_dir() else name

    graph = {key: anchored(getattr(recipe.graph, key)) for key in ("encoder", "encoder_zh")}
    backbone = {"name": anchored(recipe.backbone.name), "revision": revision}
    baseline = recipe.baseline
    if baseline and baseline.commonsense:
        baseline = baseline.model_copy(update={"commonsense": anchored(baseline.commonsense)})
    return recipe.model_copy(
        update={
            "baseline": baseline,
            "backbone": recipe.backbone.model_copy(update=backbone),
            "graph": recipe.graph.model_copy(update=graph),
        }
    )


def suggest(wrong: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(wrong, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def recipe_names() -> list[str]:
    return sorted(path.stem for path in _PACKAGED.glob("*.toml"))


def recipe_text(name: str | Path) -> str:
    """The TOML of a packaged recipe or of a file."""
    path = _PACKAGED / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        raise RejoinderError(
            f"There is no recipe or file {str(name)!r}. {suggest(str(name), recipe_names())}"
        )
    return path.read_text(encoding="utf-8-sig", errors="replace")


def load_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a recipe, and change the settings that `overrides` names, as in {"training.epochs": 2}."""
    return changed(_read_table(name) | {"name": Path(name).stem}, overrides or {}, f"Recipe {name}")


def changed(values: dict[str, Any], overrides: Mapping[str, Any], source: str) -> Recipe:
    for dotted, value in overrides.items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        values = _merge(values, value)
    return Recipe.checked(values, source)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Read `key=value` pairs. A value is TOML, or else a bare string."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise RejoinderError(f"Write {assignment!r} as key=value, as in training.epochs=2.")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = value
    return overrides


def _read_table(name: str | Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(recipe_text(name))
    except tomllib.TOMLDecodeError as error:
        raise RejoinderError(f"Recipe {name} is not valid TOML: {error}") from None
    if (parent := table.pop("extends", None)) is None:
        return table
    if parent not in recipe_names():
        raise RejoinderError(
            f"Recipe {name} can only extend a packaged recipe. {suggest(str(parent), recipe_names())}"
        )
    return _merge(_read_table(parent), table)


def _merge(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merge(base.get(key), value) for key, value in changes.items()}
