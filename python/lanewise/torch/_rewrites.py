"""Changes to a traced graph that save time. Only the rounding of products may change."""

from typing import Any

import torch

from ._tensors import FxNode, example_of, hint_of, is_in_order, layout_of, why_unreadable

aten = torch.ops.aten
_attention = torch.nn.functional.scaled_dot_product_attention

_IN_PLACE = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
}

_GPUS = ("cuda",)
_ALIGNMENT = 8
"""In 16-bit elements."""
_LEAST_PADDED_SIDE = 512
"""A product then does so much work for each element that the copies are cheap beside it."""


def move_row_masks(module: Any) -> None:
    """A GPU's fused attention cannot take a mask that is broadcast along the keys, as transformers
    makes under tracing. PyTorch would use three products in float32. But such a mask only zeroes
    whole rows of the result. This takes Dynamo's graph, before AOTAutograd has chosen a kernel."""
    for node in module.graph.find_nodes(op="call_function", target=_attention):
        source = node.args[3] if len(node.args) > 3 else node.kwargs.get("attn_mask")
        mask, result = (x and x.meta.get("example_value") for x in (source, node))
        if why_unreadable(result) or torch._C._functorch.is_functorch_wrapped_tensor(result):
            continue
        if why_unreadable(mask) or mask.device.type not in _GPUS or mask.dtype != torch.bool:
            continue
        steps = layout_of(mask).strides
        if steps and steps[-1] == 0 and is_in_order(result):
            with module.graph.inserting_before(node):
                new = module.graph.call_function(_attention_of_rows, node.args, node.kwargs)
            node.replace_all_uses_with(new, propagate_meta=True)
            module.graph.erase_node(node)
            module.recompile()


def _attention_of_rows(
    query: Any, key: Any, value: Any, attn_mask: Any, *rest: Any, **named: Any
) -> Any:
    if attn_mask.stride(-1) != 0:  # Dynamo records the strides that a later `t_()` gives it.
        return _attention(query, key, value, attn_mask, *rest, **named)
    result = _attention(query, key, value, None, *rest, **named)
    is_masked = ~attn_mask[..., :1]  # A copy, since the mask may change before the backward pass.
    return torch.where(is_masked, 0, result).contiguous()


def rewrite(graph: Any) -> None:
    padded: dict[Any, FxNode] = {}
    for node in list(graph.nodes):
        if node.target is aten._to_copy.default:
            _narrow_before_reshaping(graph, node)
        elif node.target is aten.copy_.default:
            _scatter_in_place(graph, node)
        elif node.target in (aten.mm.default, aten.addmm.default):
            _align_product(graph, node, padded)


def _narrow_before_reshaping(graph: Any, cast: FxNode) -> None:
    """A kernel that reduces ends at a reshape. This lets it store the gradient of float32 logits in
    the model's 16 bits."""
    view = cast.args[0]
    if view.target not in (aten.view.default, aten._unsafe_view.default) or len(view.users) > 1:
        return
    source = view.args[0]
    before, after = example_of(source), example_of(cast)
    if why_unreadable(before) or why_unreadable(after) or before.device != after.device:
        return
    if after.itemsize >= before.itemsize or not (is_in_order(before) and is_in_order(after)):
        return
    with graph.inserting_before(view):
        example = before.new_empty(before.shape, dtype=after.dtype)
        narrow = _add(graph, example, cast.target, source, **cast.kwargs)
    view.replace_input_with(source, narrow)
    view.meta["val"] = after
    cast.replace_all_uses_with(view)
    graph.erase_node(cast)


def _scatter_in_place(graph: Any, copy: FxNode) -> None:
    """Tracing turns a write to a few rows of an input, such as a static cache of keys, into a new
    tensor and a copy of all of it. This turns it back."""
    target, scatter = copy.args[:2]
    if (
        target.op != "placeholder"
        or getattr(scatter, "target", None) not in _IN_PLACE
        or set(target.users) != {scatter, copy}
        or scatter.args[0] is not target
        or torch.utils._pytree.tree_leaves(scatter.args).count(target) > 1
        or copy.users
        or why_unreadable(example_of(target))
        or layout_of(example_of(target)) != layout_of(example_of(scatter))
    ):
        return
    memory = example_of(scatter).untyped_storage()
    results = [example_of(x) for x in graph.output_node().all_input_nodes]
    if not any(not why_unreadable(x) and x.untyped_storage() is memory for x in results):
        scatter.target = _IN_PLACE[scatter.target]
        graph.erase_node(copy)


def _align_product(graph: Any, product: FxNode, padded: dict[Any, FxNode]) -> None:
    """cuBLAS's best 16-bit kernels need rows that are a multiple of 16 bytes, which GPT-2's 50,257
    logits are not. So, as Inductor does, this pads the operands with zeros and cuts the result."""
    *bias, left, right = product.args
    a, b, result = map(example_of, (left, right, product))
    if any(map(why_unreadable, (a, b))) or a.device.type not in _GPUS or a.itemsize != 2:
        return
    sides = [*layout_of(a).shape, layout_of(b).shape[1]]
    is_large = min(map(hint_of, (*a.shape, *b.shape))) >= _LEAST_PADDED_SIDE
    if not is_large or any(layout_of(example_of(x)).shape != (sides[2],) for x in bias):
        return
    adjacent = {1 if _is_by_rows(a) else 0, 2 if _is_by_rows(b) else 1, 2}
    rows, inner, columns = (
        -n % _ALIGNMENT if i in adjacent and isinstance(n, int) else 0 for i, n in enumerate(sides)
    )
    if not (rows or inner or columns):
        return
    with graph.inserting_before(product):
        operands = [_pad(graph, x, (columns,), padded) for x in bias]
        operands.append(_pad(graph, left, (rows, inner), padded))
        operands.append(_pad(graph, right, (inner, columns), padded))
        whole = _grown(result, (rows, columns))
        node = _add(graph, whole, product.target, *operands, **product.kwargs)
        for axis, n in [(0, sides[0])] * bool(rows) + [(1, sides[2])] * bool(columns):
            node = _add(
                graph, example_of(node).narrow(axis, 0, n), aten.slice.Tensor, node, axis, 0, n
            )
        if rows or columns:
            node = _add(
                graph, result, aten.clone.default, node, memory_format=torch.contiguous_format
            )
    product.replace_all_uses_with(node)
    graph.erase_node(product)


def _pad(graph: Any, node: FxNode, extra: tuple[int, ...], padded: dict[Any, FxNode]) -> FxNode:
    """A matrix keeps its order in memory, and so shares one padded copy with its transpose."""
    example = example_of(node)
    if not any(extra):
        return node
    if example.ndim == 2 and not _is_by_rows(example):
        is_transpose = node.target is aten.t.default
        turned = node.args[0] if is_transpose else _add(graph, example.t(), aten.t.default, node)
        turned = _pad(graph, turned, extra[::-1], padded)
        return _add(graph, example_of(turned).t(), aten.t.default, turned)
    if (node, extra) not in padded:
        widths = [width for n in reversed(extra) for width in (0, n)]
        grown = _grown(example, extra)
        padded[node, extra] = _add(graph, grown, aten.constant_pad_nd.default, node, widths)
    return padded[node, extra]


def _is_by_rows(matrix: Any) -> bool:
    return bool(hint_of(matrix.stride(1)) <= hint_of(matrix.stride(0)))


def _grown(tensor: Any, extra: tuple[int, ...]) -> Any:
    return tensor.new_empty([n + more for n, more in zip(tensor.shape, extra, strict=True)])


def _add(graph: Any, example: Any, operator: Any, *arguments: Any, **settings: Any) -> FxNode:
    node = graph.call_function(operator, arguments, settings)
    node.meta["val"] = example
    return node
