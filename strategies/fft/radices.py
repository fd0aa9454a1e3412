"""Factoring a length into passes and stages."""

from collections.abc import Sequence


def prime_factors(size: int, largest: int) -> list[int]:
    """The prime factors up to `largest`, falling."""
    rising: list[int] = []
    factor = 2
    while size > 1 and factor <= largest:
        if size % factor == 0:
            rising.append(factor)
            size //= factor
        else:
            factor += 1
    return [rising[len(rising) - 1 - index] for index in range(len(rising))]


def split_evenly(primes: Sequence[int], passes: int) -> list[int]:
    """Lengths that are nearly equal: each factor, largest first, goes to the shortest."""
    lengths = [1] * passes
    for prime in primes:
        shortest = 0
        for index in range(passes):
            if lengths[index] < lengths[shortest]:
                shortest = index
        lengths[shortest] *= prime
    return lengths


def radices_of(length: int, largest: int) -> list[int]:
    """The stages of one pass. A stage of 4 takes fewer twiddles than two of 2."""
    radices: list[int] = []
    while largest >= 4 and length % 4 == 0:
        radices.append(4)
        length //= 4
    for prime in prime_factors(length, largest):
        radices.append(prime)
    return radices


def convolution_size(length: int) -> int:
    """The least power of two at which Bluestein's convolution does not wrap onto its results."""
    size = 1
    while size < 2 * length - 1:
        size *= 2
    return size
