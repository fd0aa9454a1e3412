"""`python -m benchmarks [--update] [TOPIC ...]` prints every figure beside its baseline."""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.harness import STEADY, Figure, figures_of

MANUAL = Path(__file__).parents[1] / "docs" / "benchmarks.md"
MOST_SECONDS = 600


def row(figure: Figure) -> str:
    target = ""
    if figure.most is not None:
        unit = "x" if figure.relative else f" {figure.unit}"
        target = f"{figure.most:g}{unit}: {'met' if figure.met else 'MISSED'}"
    cells = (
        figure.name,
        f"{_rounded(figure.value)} {figure.unit}",
        f"{figure.baseline_name}: {_rounded(figure.baseline)} {figure.unit}",
        _rounded(figure.ratio),
        target,
    )
    return f"| {' | '.join(cells)} |"


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def _report(figures: list[Figure], update: bool) -> None:
    rows = {f"| {figure.name}": row(figure) for figure in figures}
    print(*rows.values(), sep="\n", end="\n" * bool(rows), flush=True)
    if update:
        lines = MANUAL.read_text().splitlines()
        MANUAL.write_text("".join(f"{rows.get(x.partition(' | ')[0], x)}\n" for x in lines))


def main() -> int:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    topics = [file.stem.removeprefix("bench_") for file in files]
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("topics", nargs="*", help=", ".join(topics))
    parser.add_argument("--update", action="store_true", help=f"rewrite the rows of {MANUAL.name}")
    asked = parser.parse_args()
    if unknown := set(asked.topics) - set(topics):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(topics)}")
    print("| Figure | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    os.environ.update(STEADY)
    figures, seconds = [], {}
    for topic in asked.topics or topics:
        start = time.perf_counter()
        # A process of its own, so that no topic inherits the caches or the memory of another.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            figures += (found := pool.submit(figures_of, topic).result())
        seconds[topic] = time.perf_counter() - start
        _report(found, asked.update)
    if not asked.topics:
        whole, longest = sum(seconds.values()), max(seconds.values())
        figures.append(Figure("`make bench`", whole, "s", "longest topic", longest, MOST_SECONDS))
        _report(figures[-1:], asked.update)
    print("seconds:", ", ".join(f"{x} {y:.0f}" for x, y in seconds.items()), file=sys.stderr)
    return int(not all(figure.met for figure in figures))


if __name__ == "__main__":
    sys.exit(main())
