"""The sizes at which tilers break."""

from collections.abc import Sequence
from math import isqrt, log2
from random import Random

from tilecore.sweep.ties import Tie
from tilecore.sweep.trial import Space, Trial
from tilecore.values.arith import product

# Blocks, fractals, vectors and cache lines, in elements of any width.
_ALIGNMENTS = (8, 16, 32, 64, 128, 256, 512)
_TRIES = 6


def awkward(rng: Random, near: int, landmarks: Sequence[int] = ()) -> int:
    """A size of about `near`: a prime, or on or beside a multiple of something that matters."""
    units = [unit for unit in (*_ALIGNMENTS, *landmarks) if 1 < unit <= near]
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


def sized(
    space: Space, form: Trial, ties: Sequence[Tie], bits: float, rng: Random, cores: int
) -> Trial:
    """The form with about 2^bits points in its ties, shared out unevenly."""
    skew = rng.choice([0.5, 1, 1, 3, 20])
    weights = [rng.random() ** skew + 1e-9 for _ in ties]
    usual = space.sizes(form)
    # A small size is often a window or a count of heads, whose usual value is worth keeping.
    kept = [
        max(weights) > weight and tie.value(usual) < 8 and rng.random() < 0.5
        for tie, weight in zip(ties, weights)
    ]
    bits -= sum(log2(tie.value(usual)) for tie, keep in zip(ties, kept) if keep)
    total = sum(weight for weight, keep in zip(weights, kept) if not keep)
    waiting = [
        (tie, max(1, round(2 ** (max(bits, 1) * weight / total))))
        for tie, weight, keep in zip(ties, weights, kept)
        if not keep
    ]
    trial = form
    for attempt in range(_TRIES):  # one tie may be refused until another has moved
        refused = []
        for tie, near in waiting:
            n = (
                awkward(rng, near, [cores])
                if attempt < _TRIES - 2
                else _round(space, trial, near, rng)
            )
            changed = with_tie(space, trial, tie, n)
            if space.accepts(changed):
                trial = changed
            else:
                refused.append((tie, near))
        waiting = refused
    return trial


def _round(space: Space, trial: Trial, near: int, rng: Random) -> int:
    """For a fussy operator: a power of two, or a multiple of another of its numbers."""
    numbers = [*space.sizes(trial).values(), *trial.attrs.values()]
    units = [n for n in numbers if type(n) is int and 1 < n <= 4 * near]
    unit = rng.choice([2 ** round(log2(near)), *units])
    return int(max(1, round(near / unit)) * unit)


def largest_tensor(space: Space, trial: Trial) -> int:
    problem = space.problem(trial)
    return max(map(product, problem.shapes.inputs + problem.shapes.outputs)) if problem else 0


def past_32_bits(space: Space, trial: Trial, ties: Sequence[Tie], rng: Random) -> Trial:
    """Stretch one tie until the largest tensor is just either side of 2^31 or 2^32 elements."""
    target, sizes = 2 ** rng.choice([31, 31, 32, 32, 33]), space.sizes(trial)
    tie = max(ties, key=lambda each: each.value(sizes))
    n = tie.value(sizes)
    wanted = -(-target * n // max(1, largest_tensor(space, trial)))
    wanted += rng.choice([-1, 0, 1, 5, wanted // 7])
    for each in (wanted, 1 << (wanted - 1).bit_length()):
        if space.accepts(stretched := with_tie(space, trial, tie, each)):
            return stretched
    return trial
