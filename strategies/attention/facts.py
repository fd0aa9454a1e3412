"""Reading attention, with the elementwise work around it, from a graph."""

from collections.abc import Sequence
from math import lcm

import attrs

from tilecore.operators.attention import ATTENTION, MASKED_ATTENTION, Band, band_of
from tilecore.plugin import Decline, FusedRegion, Graph, Hardware, Node, fuse, region
from tilecore.strategies.cube import CubeRules, rules_for
from tilecore.strategies.cube_operands import Operand, operand_of, staging_size
from tilecore.strategies.cube_rates import Rates, rates_of
from tilecore.strategies.matching import anchor_names


@attrs.frozen(kw_only=True, cache_hash=True)
class AttentionFacts:
    node: Node
    operands: tuple[Operand, ...]  # q, k and v
    masks: tuple[FusedRegion, ...]  # the bias, the mask and the sinks, as far as there are any
    has_sinks: bool
    softcap: float | None
    epilogue: FusedRegion  # a plain transfer, if there is none
    # The positions of the inputs of each operand, each mask and the epilogue, and of the outputs.
    uses: tuple[tuple[int, ...], ...]
    band: Band
    blind_is_nan: bool  # else a query that sees no key gives zeros
    scale: float | None
    layout: str
    rules: CubeRules  # its `ub` is what the prologues leave
    rates: Rates
    staging_bytes: int
    unit_v: int  # what the columns of V in a task are a multiple of
    hw: Hardware = attrs.field(repr=False)


def attention_node(graph: Graph, fused: bool) -> Node:
    if len(graph.anchors) != 1 or graph.anchors[0].op not in (ATTENTION, MASKED_ATTENTION):
        reason = f"it supports one attention, and this graph has {anchor_names(graph)}"
        raise Decline(reason, kind="unrelated")
    (node,) = graph.anchors
    alone = graph.nodes[len(graph.inputs) :] == graph.outputs == (node,)
    if not fused and not (alone and node.op is ATTENTION):
        raise Decline(
            "it supports attention alone, with no mask but the causal one", kind="unrelated"
        )
    return node


def facts_of(
    graph: Graph, hw: Hardware, node: Node, on_cube: bool, fused: bool, copies: int
) -> AttentionFacts:
    rules = rules_for(hw, on_cube, node.dtype, node.dtype, "float32", copies=copies)
    factors, stop = node.operands[:3], len(node.operands) - ("sinks" in node.params)
    extras = [
        *sorted(node.operands[3:stop], key=lambda x: x.dtype == "bool"),
        *node.operands[stop:],
    ]
    computed = sum(each.kind != "input" for each in factors)
    share, labels = rules.ub // 3 // max(1, computed), [f"{x} " * (computed > 1) for x in "qkv"]
    operands = [
        operand_of(graph, hw, rules, x, node.dtype, share, n) for x, n in zip(factors, labels)
    ]
    masks = [_mask(graph, hw, each) for each in extras]
    sums = node.dtype if graph.outputs == (node,) else "float32"
    epilogue = fuse(graph, hw, held={node: sums}, direct=graph.outputs == (node,))
    if not all(node in region([output])[0] for output in graph.outputs):
        raise Decline("each output must come from the attention")
    staging = staging_size(hw) if fused else 0
    return AttentionFacts(
        staging_bytes=staging,
        node=node,
        operands=tuple(operands),
        masks=tuple(masks),
        has_sinks="sinks" in node.params,
        softcap=node.params.get("softcap"),
        epilogue=epilogue,
        uses=(*(each.reads for each in operands), *_reads([*masks, epilogue]), epilogue.stores),
        band=band_of(**node.params),
        blind_is_nan="blind" in node.params,
        scale=node.params["scale"],
        layout=node.params["layout"],
        rules=attrs.evolve(rules, ub=rules.ub - staging - sum(each.ub_bytes for each in operands)),
        rates=rates_of(hw, rules),
        unit_v=lcm(rules.unit_n, epilogue.lanes(hw)),
        hw=hw,
    )


def _mask(graph: Graph, hw: Hardware, node: Node) -> FusedRegion:
    dtype = "bool" if node.dtype == "bool" else "float32"
    return fuse(graph, hw, results={node: dtype}, name=f"{node.name}.", registers=False)


def _reads(regions: Sequence[FusedRegion]) -> list[tuple[int, ...]]:
    return [work.loads + work.scalars for work in regions]
