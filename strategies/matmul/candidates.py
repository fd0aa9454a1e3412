"""What `tune` tries for a matmul: the planner's runners-up, and what its formula cannot rank."""

from collections.abc import Iterator

from tilecore.plugin import Hardware
from tilecore.strategies.cube import cores_of, l1_bytes
from tilecore.strategies.matmul.facts import MatmulFacts
from tilecore.strategies.matmul.planner import shortlist
from tilecore.strategies.matmul.pricing import Choice, priced, square_band
from tilecore.strategies.matmul.record import RESIDENTS, MatmulSettings
from tilecore.strategies.matmul.sizes import Sizes

Change = dict[str, int | str]
RUNNERS_UP = 5
FORMULA_ERROR = 1.2  # a choice that it prices this far above the best is not worth an estimate


def candidates(
    sizes: Sizes, facts: MatmulFacts, hw: Hardware, config: MatmulSettings
) -> Iterator[Change]:
    cores = cores_of(facts.rules, hw, config.max_cores)
    divisions = shortlist(sizes, facts, cores, config)
    choices = (priced(sizes, facts, cores, config, division) for division in divisions)
    ranked = sorted((each for each in choices if each.cycles >= 0), key=lambda each: each.cycles)
    close = [each for each in ranked if each.cycles <= FORMULA_ERROR * ranked[0].cycles]
    if not close:
        return
    best = close[0]
    # Sides that are powers of two keep every load aligned, which the formula only approximates.
    regular = [each for each in close if (each.bm * each.bn).bit_count() == 1] or close
    yield from map(_settings, close[: 1 + RUNNERS_UP] + regular[:2])
    for each in close[:2]:
        if each.bk * each.split < sizes.k:
            yield _settings(each) | {"bk": 2 * each.bk}
    operands = (sizes.a_batch * sizes.m + sizes.b_batch * sizes.n) * sizes.k
    if l1_bytes(facts.rules, operands) > facts.rates.l2_bytes:
        for band in (2, 4):
            yield _settings(regular[0]) | {"swizzle": band * square_band(cores)}
    else:
        yield _settings(best) | {"bk": max(facts.rules.unit_k, best.bk // 2)}


def _settings(choice: Choice) -> Change:
    resident = RESIDENTS[choice.resident]
    return {"bm": choice.bm, "bn": choice.bn, "split_k": choice.split, "resident": resident}
