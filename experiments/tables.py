"""A paper's tables in Markdown: each measured figure with its interval, and the published one under it."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from running import Experiment, Result

LEGEND = (
    "Brackets are 95% intervals, and *italics* the paper's figures. Δ is the paired difference from the row "
    "that is named, in bold where its interval excludes 0. A row has settled at the first validation whose "
    "perplexity is within 5% of its best, and is level at the first that is as low as the named row's best."
)
_SETTLED = 1.05
TITLES = {"perplexity": "Perplexity", "bertscore": "BERTScore"} | {
    f"{name.lower()}{n}": f"{name}-{n}" for name in ("BLEU", "ROUGE", "Distinct") for n in (1, 2, 4)
}


def write_tables(experiment: Experiment) -> Path:
    published = tomllib.loads(Path(__file__).with_name("published.toml").read_text(encoding="utf-8"))
    tables = ["\n".join(_table(experiment, table)) for table in published[experiment.paper]]
    path = experiment.folder / "tables.md"
    path.write_text("\n\n".join([LEGEND, *tables]) + "\n", encoding="utf-8")
    return path


def _table(experiment: Experiment, table: dict[str, Any]) -> Iterator[str]:
    metrics = table["metrics"]
    results = {name: experiment.result(table["test"], name) for name in table["rows"]}
    yield f"### {table['title']}\n"
    if runs := {f"{r['replies']:,} replies; {r['machine']}." for r in results.values() if r}:
        yield " ".join(["The rows were not run alike:"] * (len(runs) > 1) + sorted(runs)) + "\n"
    yield _line(["System", *map(TITLES.get, metrics), "Steps"])
    yield _line(["---"] * (len(metrics) + 2))
    for name, figures in table["rows"].items():
        rival = table.get("against", {}).get(name)
        result, theirs = results[name], results.get(rival)
        title = [f"`{name}`", result and result["stand_in"], result and theirs and f"Δ from `{rival}`"]
        cells = [_cell(result, theirs, key, figure) for key, figure in zip(metrics, figures, strict=True)]
        epochs = table.get("epochs", {}).get(name)
        steps = [*_steps(result, theirs), epochs and f"*{epochs} epochs*"]
        yield _line(["<br>".join(filter(None, parts)) for parts in (title, *cells, steps)])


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
    settled = [step for step, perplexity in curve[:-1] if perplexity <= _SETTLED * best]
    yield f"settled at {settled[0]}" if settled else "not settled"
    if rival:
        target = min(perplexity for _, perplexity in rival)
        level = [step for step, perplexity in curve if perplexity <= target]
        yield f"level at {level[0]}" if level else "never level"


def _steps(ours: Result | None, theirs: Result | None) -> list[str]:
    if not (ours and ours["steps"]):
        return []
    return [str(ours["steps"]), *convergence(ours["curve"], theirs["curve"] if theirs else None)]


def _line(cells: list[Any]) -> str:
    return f"| {' | '.join(cells)} |"
