"""`estimate` and `explain` of causal attention at 128k tokens: 1024 times the work of 4k."""

import json
import sys
from collections.abc import Iterator
from functools import partial

import tilecore as tc
from benchmarks.harness import Figure, python, seconds, side_by_side
from tilecore.report.chapters import short_form
from tilecore.report.study import Study

VERBS = {"estimate": tc.estimate, "explain": lambda tiling: short_form(Study(tc.Engine(), tiling))}


def figures() -> Iterator[Figure]:
    for hw in ("ascend950", "ascend910b"):
        small = python("-m", __name__, "explain", hw, "4096")
        for verb in VERBS:
            large = python("-m", __name__, verb, hw, "131072", "4096")
            slow, quick = json.loads(large.output)
            name = f"`{verb}`, causal attention of 64 heads and 128k tokens, {hw}"
            yield Figure(name, slow, "s", "4k tokens", quick, 5, relative=True)
        yield Figure(f"{name}, memory", large.megabytes, "MB", "4k tokens", small.megabytes, 1000)


def _seconds(verb: str, hw: str, *tokens: str) -> list[float]:
    calls = ([(1, 64, int(each), 128)] * 3 for each in tokens)
    tilings = [tc.tile("flash_attention", each, "float16", hw, {"causal": True}) for each in calls]
    works = [partial(VERBS[verb], each) for each in tilings]
    if verb == "estimate":
        return side_by_side(*works, rounds=3)
    works[-1]()  # the smallest is warm-up enough
    return list(map(seconds, works))


if __name__ == "__main__":
    print(json.dumps(_seconds(*sys.argv[1:])))
