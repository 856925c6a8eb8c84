"""A call as one node of autograd's graph.

The node is attached once the kernel has run, and saves the inputs. Its backward pass is one more
kernel, made by `grad`, that computes what it needs again. That kernel is called as any other is,
and so has a backward pass in turn, and can be traced and batched.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from .._core import Graph, Kernel, Node
from .._functions import library
from .._graphs import as_tuple, in_order, new_input, parts_of

Flags = tuple[bool, ...]

_ROUNDING = (
    "ceil",
    "floor",
    "floor_divide",
    "rint",
    "round",
    "round_away",
    "trunc",
    "trunc_divide",
)
"""PyTorch gives these a gradient of zero. What else has no slope gets no gradient at all."""


def _carriers(node: Node) -> Sequence[Node]:
    """The operands to which it passes a gradient back."""
    if node.name == "stop_gradient" or node.name.startswith(("bool", "int", "uint")):
        return ()
    function = library().get(node.name)
    if function and function.derivative == "zero" and node.name not in _ROUNDING:
        return ()
    if function and function.parameters == "x, model":
        return node.operands[:1]
    return node.operands[1:] if node.name == "where" else node.operands


@functools.lru_cache(maxsize=512)
def _links(kernel: Kernel) -> list[set[int]] | None:
    """For each output, the inputs that its gradient reaches. None if each reaches all."""
    inputs, outputs = parts_of(Graph().read(kernel))
    reached = {x: {number} for number, x in enumerate(inputs)}
    for node in in_order(outputs, reached):
        if node not in reached:
            reached[node] = set().union(*map(reached.__getitem__, _carriers(node)))
    links = [reached[y] for y in outputs]
    return None if all(len(own) == len(inputs) for own in links) else links


@functools.lru_cache(maxsize=512)
def _constant_outputs(kernel: Kernel, needs: Flags) -> Flags:
    return tuple([not any(needs[i] for i in own) for own in _links(kernel) or ()])


@functools.lru_cache(maxsize=512)
def backward_kernel(kernel: Kernel, wanted: Flags, given: Flags) -> Kernel:
    """From the inputs and the gradients of the given outputs, to those of the wanted inputs."""
    graph = Graph()
    own_inputs, outputs = parts_of(graph.read(kernel))
    inputs, terms = list(own_inputs), []
    for output in _chosen(outputs, given):
        inputs.append(new_input(graph, "dy", inputs))
        terms.append(graph.call("*", output, graph.call("conj", inputs[-1])))
    if len(terms) > 1:  # Their shapes may differ.
        terms = [graph.call("sum", term) for term in terms]
    loss = functools.reduce(functools.partial(graph.call, "+"), terms)
    gradients = [graph.call("grad", loss, x) for x in _chosen(own_inputs, wanted)]
    return Kernel(graph.program(inputs, gradients), mode=kernel.mode, device=kernel.device)


def _chosen(values: Sequence[Any], flags: Flags) -> list[Any]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def _present(values: Sequence[Any]) -> Flags:
    return tuple([value is not None for value in values])


def _spreader(flags: Flags) -> Callable[[Any], Any]:
    """For the flags (True, False, True), a function that turns (None, a, b) into (a, None, b)."""
    places = [n * flag for n, flag in zip(itertools.accumulate(flags), flags, strict=True)]
    return operator.itemgetter(*places)


@functools.lru_cache(maxsize=512)
def _plan_backward(kernel: Kernel, needs: Flags, *kinds: type) -> tuple[Any, Any, Flags | None]:
    """The kernel, where its results go, and which gradients are given, if not all."""
    given = tuple([kind is not type(None) for kind in kinds])
    if links := _links(kernel):  # An optimiser skips a gradient of None, but not one of zero.
        reached = set().union(*_chosen(links, given))
        needs = tuple([need and i in reached for i, need in enumerate(needs)])
    if not (any(given) and any(needs)):
        return lambda *_: (), _spreader((False,) * len(needs)), given
    kernel = backward_kernel(kernel, needs[:-1], given)
    return kernel, _spreader(needs), None if all(given) else given


def _with_numbers(tensors: Sequence[Any], numbers: Sequence[Any]) -> list[Any]:
    return [number if x is None else x for x, number in zip(tensors, numbers, strict=True)]


def _in_memory(x: Any) -> Any:
    """Some of PyTorch's rules give a sparse tensor, or zeros that are not stored."""
    if x.layout != torch.strided:
        return x.to_dense()
    return torch.zeros(x.shape, dtype=x.dtype, device=x.device) if x._is_zerotensor() else x


class LanewiseKernel(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    """`apply` takes a call's inputs, and then a tuple: the kernel, its results, and whether an
    input may be a number. It gives the results. A small call spends most of its time here."""

    @staticmethod
    def forward(context: Any, *arguments: Any) -> Any:
        context.kernel, results, has_numbers = arguments[-1]
        tensors, context.numbers = arguments[:-1], None
        if has_numbers:
            context.numbers = [None if isinstance(x, torch.Tensor) else x for x in tensors]
            tensors = tuple([x if isinstance(x, torch.Tensor) else None for x in tensors])
        context.to_save, context.materialize_grads = tensors, False
        if forward_ad._current_level >= 0:
            context.save_for_forward(*tensors)
            context.layouts = [
                (y.shape, y.dtype, y.device) if y.is_floating_point() or y.is_complex() else None
                for y in as_tuple(results)
            ]
        elif _links(context.kernel):
            constant = _constant_outputs(context.kernel, context.needs_input_grad)
            if any(constant):
                context.mark_non_differentiable(*_chosen(as_tuple(results), constant))
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        needs, inputs = context.needs_input_grad, context.saved_tensors
        kernel, spread, given = _plan_backward(context.kernel, needs, *map(type, gradients))
        if context.numbers:
            inputs = _with_numbers(inputs, context.numbers)
        slopes = _chosen(gradients, given) if given else gradients
        try:
            results = kernel(*inputs, *slopes)
        except TypeError:  # Looking first would slow every call.
            if all(x.layout == torch.strided and not x._is_zerotensor() for x in slopes):
                raise
            results = kernel(*inputs, *map(_in_memory, slopes))
        return spread((None, *results) if type(results) is tuple else (None, results))

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        """The backward pass is linear in the outputs' gradients, and its own gives the tangents."""
        moved, smooth = _present(tangents[:-1]), _present(context.layouts)
        if not (any(moved) and any(smooth)):
            return (None,) * len(smooth)
        kernel = backward_kernel(context.kernel, moved, smooth)
        wanted = (False,) * len(moved) + (True,) * sum(smooth)
        kernel = backward_kernel(kernel, wanted, (True,) * sum(moved))
        zeros = [
            torch.zeros((), dtype=dtype, device=device).expand(shape)
            for shape, dtype, device in _chosen(context.layouts, smooth)
        ]
        # PyTorch has turned forward mode off, which would hide this call from an outer jvp.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = context.saved_tensors
            primals = [x if x is None else forward_ad.unpack_dual(x).primal for x in saved]
            inputs = _with_numbers(primals, context.numbers)
            results = kernel(*inputs, *zeros, *map(_in_memory, _chosen(tangents[:-1], moved)))
        return _spreader(smooth)((None, *as_tuple(results)))


# PyTorch's own would first look the method up, at each call.
LanewiseKernel._backward_cls.apply = LanewiseKernel.backward
