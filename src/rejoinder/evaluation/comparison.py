"""Running models, and variants of them, on the same examples."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import rejoinder
from rejoinder.console import progress
from rejoinder.decoding.types import Request, Result
from rejoinder.dialogue import Dialogue, clean, fingerprint, read
from rejoinder.errors import RejoinderError
from rejoinder.evaluation import predictions
from rejoinder.evaluation.bootstrap import Bootstrap
from rejoinder.evaluation.examples import Example, add_candidates, choose_donors, choose_examples
from rejoinder.evaluation.measures import Measure, mean
from rejoinder.evaluation.protocol import protocol_named
from rejoinder.evaluation.results import Evaluation, Row
from rejoinder.evaluation.scoring import Judges, Scorer
from rejoinder.evaluation.seeds import seed_groups
from rejoinder.evaluation.variety import is_repeated
from rejoinder.language import Language, detect_language
from rejoinder.recipe import Decoding

if TYPE_CHECKING:
    from rejoinder.decoding.model import Model


@dataclass(frozen=True)
class Variant:
    """A model with one factor left out, or taken from the example at the position that `donors` gives."""

    factor: str
    donors: Sequence[int] | None = None

    def __str__(self) -> str:
        return f"{'drop' if self.donors is None else 'shuffle'} {self.factor}"

    def apply(self, requests: Sequence[Request]) -> list[Request]:
        if self.donors is None:
            return [replace(request, drop=frozenset([self.factor])) for request in requests]
        return [
            replace(request, donors={self.factor: requests[donor]})
            for request, donor in zip(requests, self.donors, strict=True)
        ]


def evaluate(
    models: "Model | str | Path | Sequence[Model | str | Path]",
    data: str | Path | Sequence[Dialogue],
    *,
    limit: int | None = None,
    examples: int | None = None,
    protocol: str = "default",
    decoding: Mapping[str, float | None] | None = None,
    replies: bool = True,
    only_replied: bool = False,
    hits: bool | None = None,
    drop: Sequence[str] = (),
    shuffle: Sequence[str] = (),
    judges: Judges | None = None,
    language: Language | None = None,
    seed: int = 0,
) -> Evaluation:
    """Score models, given as such or as folders, on a file or on dialogues, which are left unchanged.

    `limit` keeps the first dialogues and `examples` the first examples. `decoding` overrides single
    settings of the protocol or of each model. The other arguments are the options of `rejoinder evaluate`.
    """
    if any(count is not None and count < 1 for count in (limit, examples)):
        raise RejoinderError("--limit and --examples must be 1 or more.")
    if not replies and judges not in (None, Judges()):
        raise RejoinderError("The judges need replies to read. Leave out --no-replies, or the judges.")
    if only_replied and not replies:
        raise RejoinderError("--only-replied and --no-replies leave nothing to score. Give one of the two.")
    rules = protocol_named(protocol)
    dialogues = (read(Path(data)).dialogues if isinstance(data, str | Path) else data)[:limit]
    chosen = choose_examples(dialogues, rules, examples, replies)
    chosen, candidates = add_candidates([e for e in chosen if e.generate or not only_replied], hits, seed)
    language = language or detect_language(example.message.content for example in chosen)
    variants = [Variant(factor) for factor in dict.fromkeys(drop)]
    variants += [Variant(factor, choose_donors(chosen, seed)) for factor in dict.fromkeys(shuffle)]

    # Everything that can be refused is refused before the first model runs.
    loaded = _load(models)
    _check_factors(loaded.values(), variants)
    decodings = [
        (rules.decoding or model.info.recipe.decoding).but(**decoding or {}) for model in loaded.values()
    ]
    comparison = _Comparison(chosen, Scorer(rules, language, judges or Judges()), seed)

    rows: list[Row] = []
    for (name, model), settings in zip(loaded.items(), decodings, strict=True):
        rows += comparison.rows(model, name, settings, variants, rows[0] if rows else None)
    if len({row.details["tokens"] for row in rows}) > 1:
        comparison.notes.append("The models split text differently: compare perplexity per word, not token.")
    described = comparison.scorer.describe("dialogues", seed) | {
        "dialogues": len({example.index for example in chosen}),
        "examples": len(chosen),
        "replies": sum(example.generate for example in chosen),
        "hits1": candidates and f"against {candidates}, {predictions.RANKING}",
    }
    return Evaluation(rows, seed_groups(rows), comparison.references(), chosen, described, comparison.notes)


def _load(models: "Model | str | Path | Sequence[Model | str | Path]") -> "dict[str, Model]":
    """The models under unique names: their own, or if those clash their folders, or else numbered."""
    listed = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    if not listed:
        raise RejoinderError("Name at least one model to evaluate.")
    loaded = [_open(given) if isinstance(given, str | Path) else given for given in listed]
    uses = Counter(model.name for model in loaded)
    named: dict[str, Model] = {}
    for number, (given, model) in enumerate(zip(listed, loaded, strict=True), 1):
        name = str(given) if uses[model.name] > 1 and given is not model else model.name
        named[f"{name} #{number}" if name in named else name] = model
    return named


def _open(folder: str | Path) -> "Model":
    """In float, so that figures are the model's and not the quantizer's, unless the folder is an export."""
    from rejoinder.loading import is_exported

    return rejoinder.load(folder, "onnx" if is_exported(Path(folder).expanduser()) else "torch")


def _check_factors(models: "Iterable[Model]", variants: Sequence[Variant]) -> None:
    known = list(dict.fromkeys(factor for model in models for factor in model.factors))
    for variant in variants:
        if variant.factor not in known:
            raise RejoinderError(
                f"Cannot --{variant}: no model here has that factor. Factors: {', '.join(known) or 'none'}."
            )


@dataclass
class _Comparison:
    """What the rows of one evaluation share."""

    examples: list[Example]
    scorer: Scorer
    seed: int
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._bootstrap = Bootstrap([example.index for example in self.examples], self.seed)
        self._answered = [number for number, example in enumerate(self.examples) if example.generate]

    def rows(
        self, model: "Model", name: str, decoding: Decoding, variants: Sequence[Variant], first: Row | None
    ) -> list[Row]:
        """The model's row, paired with `first`, then its variants' rows, paired with its own."""
        if model.info.language != self.scorer.language:
            self.notes.append(f"{name} is for {model.info.language}, but the data is {self.scorer.language}.")
        dialogues = list({example.index: example.dialogue for example in self.examples}.values())
        if model.info.recipe.training.clean and clean(dialogues) != dialogues:
            self.notes.append(
                f"{name} learnt from cleaned text, and this is not: `split --clean` makes some."
            )
        examples = self._labelled_for(model)
        kinds = self._comparable_kinds(model, name, examples)
        details = self._describe(model, name, decoding)
        requests = [example.request(self.seed) for example in examples]

        def run(variant: Variant | None, against: Row | None) -> Row:
            title = f"{name} ({variant})" if variant else name
            with progress() as display:
                task = display.add_task(title.replace("[", r"\["), total=len(requests))
                asked = variant.apply(requests) if variant else requests
                results = model.run(asked, decoding, lambda finished: display.advance(task, finished))
            replies = {n: result.reply.text for n, result in enumerate(results) if result.reply}
            measures = self._measure(examples, results, replies, kinds)
            change = str(variant) if variant else None
            own = {"variant": change, "tokens": sum(result.likelihoods[0].tokens for result in results)}
            estimates = self._bootstrap.estimates(measures)
            return Row(
                title,
                estimates,
                against,
                measures,
                replies,
                details=details | own,
                info=model.info,
                variant=change,
            )

        rows = [run(None, first)]
        for variant in variants:
            if variant.factor in model.factors:
                rows.append(run(variant, rows[0]))
            else:
                self.notes.append(f"--{variant} skips {name}, which has no such factor.")
        return rows

    def references(self) -> Row | None:
        """The references' own variety and consistency, which show what a good figure is."""
        if not self._answered:
            return None
        measures = self._measure_alone([self.examples[n].message.content for n in self._answered])
        return Row("references", self._bootstrap.estimates(measures))

    def _labelled_for(self, model: "Model") -> list[Example]:
        """The examples on a copy of the dialogues, since each model may have its own labellers."""
        from rejoinder.labeling import KINDS, Labeller

        recipe = model.info.recipe
        kinds = [kind for kind in model.info.classes if kind in KINDS] + ["keywords"] * bool(recipe.keywords)
        if not kinds:
            return self.examples
        copies = deepcopy({example.index: example.dialogue for example in self.examples})
        Labeller(
            self.scorer.language,
            emotion_model=recipe.labeling.emotion_model,
            keyword_tool=recipe.labeling.keyword_tool,
        ).label(copies.values(), kinds)
        recipe.rename_labels(copies.values())
        return [replace(example, dialogue=copies[example.index]) for example in self.examples]

    def _comparable_kinds(self, model: "Model", name: str, examples: list[Example]) -> dict[str, str | None]:
        """The kinds of label that the data can judge, each with the commonest in the model's training."""
        kinds = {}
        for kind, classes in model.info.classes.items():
            if reason := predictions.label_mismatch(examples, kind, classes):
                self.notes.append(f"{name} has no {kind} accuracy: {reason}.")
            else:
                kinds[kind] = model.info.commonest.get(kind)
        return kinds

    def _describe(self, model: "Model", name: str, decoding: Decoding) -> dict[str, Any]:
        recipe, training = model.info.recipe, model.info.training
        dialogues = {example.index: example.dialogue for example in self.examples}
        trained_on = {*training.seen, *training.inherited}
        seen = sum(fingerprint(dialogue) in trained_on for dialogue in dialogues.values())
        if seen:
            self.notes.append(
                f"{name} was trained on {seen:,} of these {len(dialogues):,} dialogues, which flatters it."
            )
        return {
            "recipe": recipe.name,
            "backbone": recipe.backbone.name,
            "training": {"seed": training.seed, "steps": training.steps, "seconds": training.seconds},
            "decoding": decoding.model_dump(),
            "labeling": recipe.labeling.model_dump(mode="json"),
            "overlap": seen,
        }

    def _measure(
        self,
        examples: list[Example],
        results: list[Result],
        replies: dict[int, str],
        kinds: Mapping[str, str | None],
    ) -> dict[str, Measure]:
        measures = predictions.likelihood_measures(examples, results, self.scorer.language)
        if self._answered:
            texts = [replies[n] for n in self._answered]
            compared = self.scorer.against(texts, [examples[n].message.content for n in self._answered])
            measures |= {key: measure.on(self._answered) for key, measure in compared.items()}
            measures |= self._measure_alone(texts)
        for kind, commonest in kinds.items():
            measures |= predictions.label_measures(examples, results, kind, commonest)
        return measures | predictions.keyword_measures(results)

    def _measure_alone(self, texts: list[str]) -> dict[str, Measure]:
        answered = [self.examples[n] for n in self._answered]
        measures = self.scorer.alone(texts, [e.index for e in answered], [e.persona for e in answered])
        histories = [[turn.content for turn in example.history] for example in answered]
        measures["repeated"] = mean([is_repeated(*pair) for pair in zip(texts, histories, strict=True)])
        return {key: measure.on(self._answered) for key, measure in measures.items()}
