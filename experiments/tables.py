"""A paper's tables in Markdown: each measured figure with its interval, and the published one under it."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from running import Experiment, Result

LEGEND = (
    "Brackets are 95% intervals, and *italics* the paper's figures. Δ is the paired difference from the row "
    "that is named, in bold where its interval excludes 0. Steps are those trained, and then the first whose "
    "validation perplexity was within 5% of the best."
)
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
    yield f"### {table['title']}\n"
    yield _line(["System", *map(TITLES.get, metrics), "Steps"])
    yield _line(["---"] * (len(metrics) + 2))
    for name, figures in table["rows"].items():
        result = experiment.result(table["test"], name)
        rival = table.get("against", {}).get(name)
        theirs = experiment.result(table["test"], rival) if rival else None
        title = [f"`{name}`", result and result["stand_in"], result and theirs and f"Δ from `{rival}`"]
        cells = [_cell(result, theirs, key, figure) for key, figure in zip(metrics, figures, strict=True)]
        epochs = table.get("epochs", {}).get(name)
        steps = [_steps(result), epochs and f"*{epochs} epochs*"]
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


def _steps(result: Result | None) -> str:
    if not (result and result["steps"]):
        return ""
    return f"{result['steps']}; {'still improving' if result['converged'] is None else result['converged']}"


def _line(cells: list[Any]) -> str:
    return f"| {' | '.join(cells)} |"
