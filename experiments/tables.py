"""A paper's tables in Markdown: each measured figure with its interval, and the published one under it."""

import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from running import Experiment, Result

LEGEND = (
    "Brackets are 95% intervals, and *italics* the paper's figures. Δ is the paired difference from the row "
    "that is named, in bold where its interval excludes 0. A row whose last two validations brought no gain "
    "has settled at the first step that was within 5% of its best. It is level at the first whose perplexity "
    "was as low as the named row's best."
)
_SETTLED = 1.05
TITLES = {"perplexity": "Perplexity", "bertscore": "BERTScore"} | {
    f"{name.lower()}{n}": f"{name}-{n}" for name in ("BLEU", "ROUGE", "Distinct") for n in (1, 2, 4)
}


def write_tables(experiment: Experiment, systems: Collection[str]) -> Path:
    """A published row that is not among `systems` is left out."""
    published = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))
    tables = ["\n".join(_table(experiment, table, systems)) for table in published[experiment.paper]]
    path = experiment.folder / "tables.md"
    path.write_text("\n\n".join([LEGEND, *tables]) + "\n", encoding="utf-8")
    return path


def _table(experiment: Experiment, table: dict[str, Any], systems: Collection[str]) -> Iterator[str]:
    # After short runs perplexity tells rows apart that the scores of replies cannot.
    metrics = dict.fromkeys(["perplexity", *table["metrics"]])
    results = {name: experiment.result(table["test"], name) for name in table["rows"] if name in systems}
    yield f"### {table['title']}\n"
    if not (runs := {_conditions(result) for result in results.values() if result}):
        yield "Not run."
        return
    yield " ".join(["The rows were not run alike:"] * (len(runs) > 1) + sorted(runs)) + "\n"
    yield _line(["System", *map(TITLES.get, metrics), "Trained"])
    yield _line(["---"] * (len(metrics) + 2))
    for name, result in results.items():
        rival = table.get("against", {}).get(name)
        theirs, figures = results.get(rival), dict(zip(table["metrics"], table["rows"][name], strict=True))
        title = [f"`{name}`", result and result["stand_in"], result and theirs and f"Δ from `{rival}`"]
        cells = [_cell(result, theirs, key, figures.get(key, np.nan)) for key in metrics]
        epochs = table.get("epochs", {}).get(name)
        steps = [*_steps(result, theirs), epochs and f"*{epochs} epochs*"]
        yield _line(["<br>".join(filter(None, parts)) for parts in (title, *cells, steps)])


def _conditions(result: Result) -> str:
    judge = "".join(f" BERTScore by {name}." for name in result["judges"].values())
    return (
        f"Trained on `{result['file']}`, of {result['terms']['dialogues'][0]:,} dialogues, on "
        f"{result['machine']}. {result['replies']:,} replies.{judge}"
    )


def _cell(ours: Result | None, theirs: Result | None, metric: str, published: float) -> list[str]:
    parts = []
    if figure := ours and ours["figures"].get(metric):
        parts.append(
            f"{figure['value']:.2f}" + " [{:.2f}, {:.2f}]".format(*figure["interval"] or [np.nan] * 2)
        )
        if (other := theirs and theirs["figures"].get(metric)) and figure["draws"]:
            low, high = np.percentile(np.subtract(figure["draws"], other["draws"]), [2.5, 97.5])
            gap = f"Δ {figure['value'] - other['value']:+.2f} [{low:.2f}, {high:.2f}]"
            parts.append(f"**{gap}**" if low > 0 or high < 0 else gap)
    return [*(parts or ["not run"]), "" if np.isnan(published) else f"*{published:.2f}*"]


def convergence(curve: list[list[float]], rival: list[list[float]] | None) -> Iterator[str]:
    """From validations as [step, perplexity]. Those at the start and the end alone say nothing of it."""
    if len(curve) < 3:
        return
    best = min(perplexity for _, perplexity in curve)
    settled = next(step for step, perplexity in curve if perplexity <= _SETTLED * best)
    # One validation without a gain may be noise.
    improving = best < min(perplexity for _, perplexity in curve[:-2])
    yield "not settled" if improving else f"settled at {settled}"
    if rival:
        target = min(perplexity for _, perplexity in rival)
        level = [step for step, perplexity in curve if perplexity <= target]
        yield f"level at {level[0]}" if level else "never level"


def _steps(ours: Result | None, theirs: Result | None) -> list[str]:
    if not (ours and ours["steps"]):
        return []
    amount = [f"{ours['learnt']:,} replies", f"{ours['steps']:,} steps"]
    return [*amount, *convergence(ours["curve"], theirs["curve"] if theirs else None)]


def _line(cells: list[Any]) -> str:
    return f"| {' | '.join(cells)} |"
