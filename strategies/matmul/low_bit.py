"""The operands of the cube's low-bit modes: int4, and fp8 or fp4 with block scales."""

import attrs

from tilecore.plugin import Decline, Graph, Hardware, Node, fuse, widened
from tilecore.strategies.cube import SCALE_BLOCK, CubeRules, accumulator_of, cube_rules
from tilecore.strategies.cube_operands import Operand, peeled

FP4, SCALE = "float4_e2m1fn", "float8_e8m0fnu"
SCALES_UB_BYTES = 8192  # of the buffer in which a vector core turns an operand's scales
_SCALED = (FP4, "float8_e4m3fn", "float8_e5m2")
_EXACT = ("float32", "bfloat16")  # they hold any of those times its scale


@attrs.frozen
class Stored:
    """The inputs that an operand is made of."""

    values: Node
    scales: Node | None


def scaled_parts(node: Node) -> Stored | None:
    """If the node is bytes times e8m0 scales. Those are powers of two, so nothing is rounded."""
    if node.op.name == "cast" and node.dtype in _EXACT:
        node = node.operands[0]
    if node.op.name != "multiply" or node.dtype not in _EXACT or len(node.operands) != 2:
        return None
    (one, turned), (other, also_turned) = map(peeled, node.operands)
    values, scales = (other, one) if one.dtype == SCALE else (one, other)
    is_scaled = scales.dtype == SCALE and values.dtype in (*_SCALED, "int8", "uint8", "int4")
    return Stored(values, scales) if is_scaled and not (turned or also_turned) else None


def stored_operands(hw: Hardware, product: Node) -> tuple[Stored, Stored]:
    """Raises `Decline` unless the chip has a mode for them."""
    a, b = (scaled_parts(node) or Stored(node, None) for node, _ in map(peeled, product.operands))
    dtype, has_scales = a.values.dtype, bool(a.scales or b.scales)
    parts = [each for each in (a.values, a.scales, b.values, b.scales) if each]
    is_mx = FP4 in hw.cube and dtype in _SCALED and (has_scales or dtype == FP4)
    if (
        not (is_mx or (dtype == "int4" and not has_scales))
        or dtype not in hw.cube
        or b.values.dtype != dtype
        or accumulator_of(dtype) != widened(product.dtype)
        or any(each.kind != "input" or each.single for each in parts)
    ):
        reason = "it supports int4, fp4 and block scales, where the cube has modes for them"
        raise Decline(reason, kind="unrelated")
    return a, b


def low_bit_rules(hw: Hardware, dtype: str, copies: int, bias: bool = False) -> CubeRules:
    """Block scales take their share of L1, and are loaded in pairs."""
    rules = cube_rules(hw, dtype, m_contiguous=dtype != "int4", bias=bias, copies=copies)
    if dtype == "int4":
        return rules
    block_bytes = SCALE_BLOCK * rules.element_bits // 8
    l1 = rules.l1 * block_bytes // (block_bytes + 1) - 2 * copies * hw.block_bytes
    return attrs.evolve(rules, l1=l1, unit_k=max(rules.unit_k, 2 * SCALE_BLOCK), scaled=True)


def stored_operand(graph: Graph, hw: Hardware, stored: Stored) -> Operand:
    """It is loaded as it is. Any scales are its second input."""
    values = stored.values
    reads = tuple(graph.inputs.index(each) for each in (values, stored.scales) if each)
    return Operand(
        fuse(graph, hw, results={values: values.dtype}, direct=True), values.dtype, reads
    )
