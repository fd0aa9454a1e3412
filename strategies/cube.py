"""The cube's block rules and capacity checks, for every family that multiplies matrices.

A product of an (m, k) and a (k, n) operand is cut into `Blocks`. `cube_rules` says what they must
be multiples of and how much room there is, and `check_pins` refuses a user's with the nearest valid
values. `cube_unit` has the kernel's side.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from math import lcm

import attrs

from tilecore.plugin import (
    ConfigError,
    Decline,
    Hardware,
    align_down,
    align_up,
    ceil_div,
    itembits,
    itemsize,
    kind_of,
    usable_cores,
)

FRACTAL_BYTES = 512  # what every buffer of L0 is a multiple of
SCALE_BLOCK = 32  # elements along K that share a scale in the MX formats
STAGES = 2  # tiles that a block may have in workspace, on their way to its vector cores


@attrs.frozen
class Blocks:
    """`bm` x `bn` sums lie in L0C. L1 holds `bk` of the inner axis at a time, and L0 `bk0`."""

    bm: int
    bn: int
    bk: int
    bk0: int


@attrs.frozen(kw_only=True)
class CubeRules:
    """What one chip asks of the blocks of one product. Memories are in bytes."""

    on_cube: bool  # if not, a vector core multiplies, and parts of its UB stand in for L1 and L0
    accumulator: str
    operand: str  # the dtype in L0A and L0B
    element_bits: int  # in L1
    operand_bits: int
    accumulator_bytes: int
    step: tuple[int, int, int]  # the (m, k, n) of one cycle
    unit_m: int
    unit_n: int
    unit_k: int
    copies: int  # of each operand's buffers
    column_bytes: int  # that a column's bias takes in the table, and in each copy in L1
    l1: int
    l0a: int
    l0b: int
    l0c: int
    bias: int
    ub: int  # of each vector core, for the work that follows the product
    l0_alignment: int
    vectors: int  # vector cores in a block
    linked: bool  # L0C and L1 reach UB without passing through global memory
    stores_sums: bool  # L0C reaches global memory without passing through UB
    scaled: bool = False  # the operands go to L0 with block scales


def accumulator_of(dtype: str) -> str:
    """What the cube sums products of this dtype in."""
    return "int32" if kind_of(dtype) == "int" else "float32"


def plain_dtypes(hw: Hardware) -> list[str]:
    """What the cube multiplies in any layout. Its 4-bit dtypes have rules of their own."""
    return [dtype for dtype in hw.cube if itembits(dtype) >= 8]


def cube_rules(
    hw: Hardware,
    dtype: str,
    *,
    m_contiguous: bool = False,
    n_contiguous: bool = True,
    bias: bool = False,
    copies: int = 2,
) -> CubeRules:
    """The rules for operands of `dtype`, with a `bias` in the bias table. Raises `Decline`.

    A side that is contiguous in memory is loaded in whole blocks, so it may have a larger unit.
    """
    if dtype not in hw.cube:
        known = ", ".join(hw.cube) or "nothing"
        raise Decline(f"the cube of {hw.name} multiplies {known}, not {dtype}")
    if not (hw.dma.l0c_to_global or hw.dma.cube_ub_link):
        raise Decline(f"{hw.name} has no path out of l0c")
    step_m, step_k, step_n = hw.cube[dtype]
    bits, accumulator = itembits(dtype), accumulator_of(dtype)
    lanes, sums = (ceil_div(8 * hw.block_bytes, itembits(each)) for each in (dtype, accumulator))
    return CubeRules(
        on_cube=True,
        accumulator=accumulator,
        operand=dtype,
        element_bits=bits,
        operand_bits=bits,
        accumulator_bytes=itemsize(accumulator),
        step=(step_m, step_k, step_n),
        unit_m=lcm(step_m, lanes if m_contiguous else 1),
        unit_n=lcm(step_n, lanes if n_contiguous else sums),
        unit_k=lcm(step_k, min(step_m, step_n), lanes),
        copies=copies,
        column_bytes=itemsize(accumulator) if bias else 0,
        l1=hw.l1_bytes,
        l0a=hw.l0a_bytes,
        l0b=hw.l0b_bytes,
        l0c=hw.l0c_bytes,
        bias=hw.bias_bytes,
        ub=hw.usable_ub_bytes,
        l0_alignment=FRACTAL_BYTES,
        vectors=hw.vectors_per_cube,
        linked=hw.dma.cube_ub_link,
        stores_sums=hw.dma.l0c_to_global,
    )


def vector_rules(
    hw: Hardware, dtypes: tuple[str, ...], accumulator: str, *, copies: int = 2
) -> CubeRules:
    """The same rules for a vector core, which serves the dtypes that the cube lacks.

    A quarter of UB stands in for L1, a quarter for L0, and a quarter holds products to be summed.
    """
    sizes, wide = [itemsize(dtype) for dtype in dtypes], itemsize(accumulator)
    lanes = ceil_div(hw.block_bytes, min(sizes))
    part = align_down(hw.usable_ub_bytes // 16, hw.block_bytes)
    return CubeRules(
        on_cube=False,
        accumulator=accumulator,
        operand=accumulator,
        element_bits=8 * max(sizes),
        operand_bits=8 * wide,
        accumulator_bytes=wide,
        step=(1, 1, ceil_div(hw.vector_bytes, 2 * wide)),
        unit_m=lanes,
        unit_n=lanes,
        unit_k=lanes,
        copies=copies,
        column_bytes=0,
        l1=4 * part,
        l0a=part,
        l0b=part,
        l0c=2 * part,
        bias=0,
        ub=4 * part,
        l0_alignment=hw.block_bytes,
        vectors=1,
        linked=True,
        stores_sums=False,
    )


def rules_for(
    hw: Hardware,
    on_cube: bool,
    a: str,
    b: str,
    accumulator: str,
    *,
    copies: int = 2,
    **options: bool,
) -> CubeRules:
    """`cube_rules` with these options, or `vector_rules`. Just one of them serves any dtypes."""
    reason = None
    if not hw.cube_cores:
        reason = f"{hw.name} has no cube cores"
    elif a != b or a not in plain_dtypes(hw):
        reason = f"the cube of {hw.name} cannot multiply {a} by {b}"
    elif accumulator != accumulator_of(a):
        reason = f"the cube sums {a} in {accumulator_of(a)}, not in {accumulator}"
    if on_cube and reason:
        raise Decline(reason)
    if on_cube:
        return cube_rules(hw, a, copies=copies, **options)
    if not reason:
        raise Decline(
            f"it supports what the cube cannot multiply, and the cube takes {a}", kind="unrelated"
        )
    return vector_rules(hw, (a, b), accumulator, copies=copies)


def cores_of(rules: CubeRules, hw: Hardware, max_cores: int | None) -> int:
    return usable_cores(hw.cube_cores if rules.on_cube else hw.vector_cores, max_cores)


def staged_elements(rules: CubeRules, blocks: int, tile: int) -> int:
    """The workspace that tiles of `tile` elements pass through between cube and vector cores."""
    return 0 if rules.linked else blocks * STAGES * tile


def l1_bytes(rules: CubeRules, elements: int) -> int:
    """The bytes of so many elements of an operand, in L1 as in GM."""
    return elements * rules.element_bits // 8


def l0_room(rules: CubeRules, memory_bytes: int) -> int:
    """The elements in one copy of L0A's or L0B's buffer."""
    return align_down(memory_bytes // rules.copies, rules.l0_alignment) * 8 // rules.operand_bits


def l0c_room(rules: CubeRules, copies: int) -> int:
    """The sums in each of so many copies of L0C's buffer."""
    return align_down(rules.l0c // copies, rules.l0_alignment) // rules.accumulator_bytes


def l0c_copies(rules: CubeRules, bm: int, bn: int) -> int:
    """L0C is doubled only where that costs no tile size."""
    return rules.copies if bm * bn <= l0c_room(rules, rules.copies) else 1


def l1_room(rules: CubeRules, bn: int, kept_bytes: int) -> int:
    """The operand elements in one copy of L1's buffers, beside the bias and what is kept there."""
    free = (rules.l1 - kept_bytes) // rules.copies - bn * rules.column_bytes
    return max(0, free) * 8 // rules.element_bits


def largest_bm(rules: CubeRules, bn: int, bk: int, bk0: int) -> int:
    """The largest `bm` that fits with the other three; 0 if none does."""
    most = min(l0c_room(rules, 1) // bn, l0_room(rules, rules.l0a) // bk0)
    return align_down(max(0, min(most, l1_room(rules, bn, 0) // bk - bn)), rules.unit_m)


def largest_bn(rules: CubeRules, bm: int, bk: int, bk0: int) -> int:
    """The largest `bn` that fits with the other three; 0 if none does."""
    most = min(l0c_room(rules, 1) // bm, l0_room(rules, rules.l0b) // bk0)
    if rules.column_bytes > 0:
        most = min(most, rules.bias // rules.column_bytes)
    line = l1_bytes(rules, bk)
    most = min(most, max(0, rules.l1 // rules.copies - bm * line) // (line + rules.column_bytes))
    return align_down(most, rules.unit_n)


def largest_bk(rules: CubeRules, bm: int, bn: int) -> int:
    """The largest `bk` that L1 has room for; 0 if there is none."""
    return align_down(l1_room(rules, bn, 0) // (bm + bn), rules.unit_k)


def largest_bk0(rules: CubeRules, bm: int, bn: int) -> int:
    """The largest `bk0` that L0A and L0B have room for; 0 if there is none."""
    most = min(l0_room(rules, rules.l0a) // bm, l0_room(rules, rules.l0b) // bn)
    return align_down(most, rules.unit_k)


def even_block(size: int, most: int, unit: int) -> int:
    """The least multiple of `unit` that cuts `size` into no more pieces than `most` does."""
    pieces = max(1, ceil_div(size, most))
    return max(unit, align_up(ceil_div(size, pieces), unit))


def overflow(rules: CubeRules, blocks: Blocks, l1: Mapping[str, int] | None = None) -> str | None:
    """Words for the first memory that these blocks overflow, or None if they fit.

    `l1` gives the bytes of each buffer in L1, for a kernel that holds other things than a matmul.
    """
    bm, bn, bk, bk0 = blocks.bm, blocks.bn, blocks.bk, blocks.bk0
    for memory, copies, rows, columns, bits in (
        ("l0c", 1, bm, bn, 8 * rules.accumulator_bytes),
        ("l0a", rules.copies, bm, bk0, rules.operand_bits),
        ("l0b", rules.copies, bk0, bn, rules.operand_bits),
    ):
        needed = copies * align_up(rows * columns * bits // 8, rules.l0_alignment)
        item = f"{copies} x [{rows}, {columns}] of {bits / 8:g}-byte elements"
        if needed > getattr(rules, memory):
            return _too_small(rules, memory, needed, item)
    if bn * rules.column_bytes > rules.bias:
        return _too_small(rules, "bias", bn * rules.column_bytes, f"{bn} columns")
    if l1 is None:
        line = rules.copies * l1_bytes(rules, bk)
        l1 = {"a": bm * line, "b": bn * line, "bias": rules.copies * bn * rules.column_bytes}
    return overflow_of(rules, "l1", l1)


def overflow_of(rules: CubeRules, memory: str, buffers: Mapping[str, int]) -> str | None:
    """Words for one memory, if buffers of these sizes in bytes overflow it."""
    if sum(buffers.values()) <= getattr(rules, memory):
        return None
    items = " + ".join(f"{name} {size}" for name, size in buffers.items() if size)
    return _too_small(rules, memory, sum(buffers.values()), items)


def _too_small(rules: CubeRules, memory: str, needed: int, items: str) -> str:
    name = "the bias table" if memory == "bias" else memory
    if not rules.on_cube:
        name = "the rest of ub" if memory == "ub" else f"the part of ub that stands in for {name}"
    return f"{name} needs {needed} bytes ({items}) but has {getattr(rules, memory)}"


def buffer_copies(use_double_buffer: bool | None, fault: Callable[[int], str | None]) -> int:
    """Two, unless the setting is off or no blocks would then fit. `fault` gets the copies."""
    if use_double_buffer is False:
        return 1
    reason = fault(2)
    if reason and use_double_buffer and not fault(1):
        raise ConfigError(
            f"with two copies of even the smallest blocks, {reason}; "
            "the nearest valid setting is use_double_buffer = false"
        )
    return 1 if reason else 2


def check_pins(
    pins: Mapping[str, int | None],
    units: Mapping[str, int],
    fault: Callable[[Mapping[str, int]], str | None],
) -> None:
    """Refuse pinned block sizes that are unaligned or cannot fit, with the nearest valid values.

    `fault` gets some of the sizes, takes the least for the others, and says what then overflows.
    Raises `Decline` if nothing fits whatever is pinned, and `ConfigError` if the pins are at fault.
    """
    if reason := fault({}):
        raise Decline(f"even the smallest blocks do not fit: {reason}")
    given = {name: value for name, value in pins.items() if value is not None}
    aligned = {
        name: max(units[name], align_down(value + units[name] // 2, units[name]))
        for name, value in given.items()
    }
    unaligned = [name for name in given if given[name] != aligned[name]]
    if unaligned:
        reason = " and ".join(
            f"{n} = {given[n]} is not a multiple of {units[n]}" for n in unaligned
        )
    elif reason := fault(given):
        reason = f"with {_listed(given)}, {reason}"
    else:
        return
    changes = [
        _listed({name: value for name, value in valid.items() if value != given[name]})
        for valid in _nearest(aligned, units, fault)
    ]
    raise ConfigError(f"{reason}; the nearest valid setting is {', or '.join(changes)}")


def _nearest(
    sizes: dict[str, int],
    units: Mapping[str, int],
    fault: Callable[[Mapping[str, int]], str | None],
) -> list[dict[str, int]]:
    """Sizes that fit: each way of lowering just one, or failing that of lowering several."""
    if not fault(sizes):
        return [sizes]

    def lowered(others: dict[str, int], name: str) -> dict[str, int]:
        values = range(units[name], sizes[name] + 1, units[name])
        fitting = bisect_left(values, True, key=lambda v: bool(fault(others | {name: v})))
        return others | {name: values[max(0, fitting - 1)]}

    if found := [each for name in sizes if not fault(each := lowered(sizes, name))]:
        return found
    small = dict(sizes)
    while fault(small):
        name = max(small, key=lambda name: (small[name] > units[name], small[name]))
        small[name] = max(units[name], align_down(small[name] // 2, units[name]))
    for name in sizes:
        small = lowered(small, name)
    return [small]


def _listed(sizes: Mapping[str, int]) -> str:
    return " and ".join(f"{name} = {value}" for name, value in sizes.items())
