"""The sizes at which tilers break."""

from collections.abc import Mapping, Sequence
from math import isqrt, log2
from random import Random

from tilecore.sweep.ties import Tie
from tilecore.sweep.trial import Space, Trial, largest_of
from tilecore.values.arith import ceil_div

# Blocks, fractals, vectors and cache lines, in elements of any width.
_ALIGNMENTS = (8, 16, 32, 64, 128, 256, 512)
_TRIES = 6


def awkward(rng: Random, near: int, cores: int = 1) -> int:
    """A size of about `near`: a prime, or on or beside a multiple of something that matters."""
    units = [unit for unit in (*_ALIGNMENTS, cores) if 1 < unit <= near]
    beside = rng.choice([-1, 0, 0, 1])
    match rng.randrange(5):
        case 0 if near < 2**40:
            return next(n for n in range(max(near, 2), 2 * near + 3) if _is_prime(n))
        case 1:
            return max(1, 2 ** round(log2(near)) + beside)
        case 2 | 3 if units:
            unit = rng.choice(units)
            return round(near / unit) * unit + beside
    return near


def _is_prime(n: int) -> bool:
    return all(n % divisor for divisor in range(2, isqrt(n) + 1))


def with_tie(space: Space, trial: Trial, tie: Tie, n: int) -> Trial:
    return space.resized(trial, tie.sizes(n))


def sized(space: Space, form: Trial, ties: Sequence[Tie], bits: float, rng: Random) -> Trial:
    """The form with about 2^bits points in its ties."""
    trial, cores = form, space.engine.hardware(form.chip).vector_cores
    waiting = _shares({tie: tie.value(space.sizes(form)) for tie in ties}, bits, rng)
    for attempt in range(_TRIES):  # one tie may be refused until another has moved
        for tie, near in list(waiting.items()):
            is_fussy = attempt >= _TRIES - 2
            n = _round(space, trial, near, rng) if is_fussy else awkward(rng, near, cores)
            if space.accepts(changed := with_tie(space, trial, tie, n)):
                trial = changed
                del waiting[tie]
    return trial


def _shares(usual: Mapping[Tie, int], bits: float, rng: Random) -> dict[Tie, int]:
    """Uneven sizes whose product is about 2^bits, for the ties that are to change."""
    skew = rng.choice([0.5, 1, 1, 3, 20])
    weights = {tie: rng.random() ** skew + 1e-9 for tie in usual}
    heaviest = max(weights, key=weights.__getitem__)
    for tie, n in usual.items():
        # A small size is often a window or a count of heads, whose usual value is worth keeping.
        if tie is not heaviest and n < 8 and rng.random() < 0.5:
            del weights[tie]
            bits -= log2(n)
    total = sum(weights.values())
    return {tie: round(2 ** (max(bits, 1) * weight / total)) for tie, weight in weights.items()}


def _round(space: Space, trial: Trial, near: int, rng: Random) -> int:
    """For a fussy operator: a power of two, or a multiple of another of its numbers."""
    numbers = [*space.sizes(trial).values(), *trial.attrs.values()]
    units = [n for n in numbers if type(n) is int and 1 < n <= 4 * near]
    unit = rng.choice([2 ** round(log2(near)), *units])
    return int(max(1, round(near / unit)) * unit)


def largest_tensor(space: Space, trial: Trial) -> int:
    problem = space.problem(trial)
    return largest_of(problem) if problem else 0


def past_32_bits(space: Space, trial: Trial, ties: Sequence[Tie], rng: Random) -> Trial:
    """Stretch one tie until the largest tensor is just either side of 2^31 or 2^32 elements."""
    target, sizes = 2 ** rng.choice([31, 31, 32, 32, 33]), space.sizes(trial)
    tie = max(ties, key=lambda each: each.value(sizes))
    n = tie.value(sizes)
    wanted = ceil_div(target * n, max(1, largest_tensor(space, trial)))
    wanted += rng.choice([-1, 0, 1, 5, wanted // 7])
    for each in (wanted, 1 << (wanted - 1).bit_length()):
        if space.accepts(stretched := with_tie(space, trial, tie, each)):
            return stretched
    return trial
