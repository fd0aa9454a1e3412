"""`python -m benchmarks [TOPIC ...]` prints every figure beside its baseline, as Markdown."""

import sys
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Figure


def row(figure: Figure) -> str:
    target = ""
    if figure.most is not None:
        unit = "x" if figure.relative else f" {figure.unit}"
        target = f"{figure.most:g}{unit}: {'met' if figure.met else 'MISSED'}"
    cells = (
        figure.name,
        f"{figure.value:.3g} {figure.unit}",
        f"{figure.baseline_name}: {figure.baseline:.3g} {figure.unit}",
        f"{figure.ratio:.3g}",
        target,
    )
    return f"| {' | '.join(cells)} |"


def main(wanted: list[str]) -> int:
    files = sorted(Path(__file__).parent.glob("bench_*.py"))
    topics = [file.stem.removeprefix("bench_") for file in files]
    if unknown := set(wanted) - set(topics):
        sys.exit(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(topics)}")
    print("| Figure | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|")
    missed = 0
    # `command` comes first: a child process's peak memory starts from its parent's.
    for topic in sorted(wanted or topics):
        for figure in import_module(f"benchmarks.bench_{topic}").figures():
            print(row(figure), flush=True)
            missed += not figure.met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
