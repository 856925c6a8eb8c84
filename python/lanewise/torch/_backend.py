"""The function that `torch.compile` calls. AOTAutograd gives it graphs that have no mutation or
aliasing but at their ends, and chooses what the forward graph saves for the backward one."""

import contextlib
import functools
import gc
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._prims_common import clone_preserve_strides
from torch.utils._python_dispatch import _disable_current_modes

from .._programs import Mode
from ._decompositions import useful_decompositions
from ._plan import Plan
from ._report import Report
from ._rewrites import move_row_masks, rewrite
from ._tensors import FxNode, example_of
from ._terms import UnsupportedError, require
from ._warm_up import warm_up_gpus
from ._wrapper import Wrapper

Listener = Callable[[Report], object]


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    mode: Mode = "strict",
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Any:
    """`torch.compile` takes a mode or options, not both. So the options are "mode" and "report", a
    function that is given a `Report` for each graph."""
    settings = {"mode": mode, "report": None, **(options or {})}
    mode, listener = settings.pop("mode"), settings.pop("report")
    if settings:
        raise ValueError(f"the options are 'mode' and 'report', not {next(iter(settings))!r}")
    if mode not in ("strict", "fast", "native"):
        raise ValueError(f"mode must be 'strict', 'fast' or 'native', not {mode!r}")
    if listener is not None and not callable(listener):
        raise TypeError(f"report must be a function, such as print, not {listener!r}")
    with _without_collecting():
        move_row_masks(module)
        return aot_autograd(**aot_settings(mode, listener))(module, example_inputs)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Tracing makes many objects that stay alive, and would spend a tenth of its time on them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def aot_settings(mode: Mode, listener: Listener | None) -> dict[str, Any]:
    return {
        "inference_compiler": functools.partial(compile_graph, "inference", mode, listener),
        "fw_compiler": functools.partial(compile_graph, "forward", mode, listener),
        "bw_compiler": functools.partial(compile_graph, "backward", mode, listener),
        "partition_fn": _partition,
        "decompositions": useful_decompositions(),
        "keep_inference_input_mutations": True,
    }


def _partition(*arguments: Any, num_fwd_outputs: int, **settings: Any) -> tuple[Any, Any]:
    """PyTorch's partitioner may save an argument that the forward graph then overwrites, such as a
    running average. The backward graph needs the old values, so this saves a copy instead."""
    forward, backward = min_cut_rematerialization_partition(
        *arguments, num_fwd_outputs=num_fwd_outputs, **settings
    )
    writes, later = (
        x.graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
        for x in (forward, backward)
    )
    overwritten = {_storage_of(x.args[0]) for x in writes} - {None}
    destinations = {x.args[0].name for x in later}
    output = forward.graph.output_node()
    results = list(output.args[0])
    for index, saved in enumerate(results[num_fwd_outputs:], num_fwd_outputs):
        if _storage_of(saved) in overwritten and saved.name not in destinations:
            with forward.graph.inserting_before(min(writes)):
                copy = results[index] = forward.graph.call_function(
                    clone_preserve_strides, (saved,)
                )
            example = example_of(saved)
            copy.meta["val"] = example.new_empty_strided(example.shape, example.stride())
    output.args = (tuple(results),)
    forward.recompile()
    return forward, backward


def _storage_of(node: FxNode) -> Any:
    example = example_of(node)
    is_plain = isinstance(example, torch.Tensor) and example.layout == torch.strided
    return example.untyped_storage() if is_plain else None


def compile_graph(
    role: str, mode: Mode, listener: Listener | None, module: Any, example_inputs: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    try:
        # A view's strides would be out of date once its base had other memory or another shape.
        tags = {tag for node in module.graph.nodes for tag in getattr(node.target, "tags", ())}
        require(torch.Tag.inplace_view not in tags, "an argument's memory is replaced")
        rewrite(module.graph)
        plan = Plan(module.graph)
        wrapper = Wrapper(module, plan, mode, _donated(module) if role == "backward" else ())
    except Exception as error:  # No model may fail for a fault of ours.
        if not isinstance(error, UnsupportedError):
            warnings.warn(f"Lanewise left a whole graph to ATen: {error!r}", stacklevel=1)
        if listener:
            calls = [x for x in module.graph.nodes if x.op == "call_function"]
            listener(Report(role, [], {}, [(str(x.target), str(error)) for x in calls], ""))
        module.recompile()
        return _Compiled(lambda arguments: module(*arguments))
    if listener:
        calls = [(name, tuple(str(x.target) for x in own)) for name, own in wrapper.calls]
        kernels = {launch.name: launch.kernel.source for launch in wrapper.launches}
        left = [x for x in plan.reasons if x not in wrapper.overwritten]
        fallbacks = [(str(x.target), plan.reasons[x]) for x in left]
        listener(Report(role, calls, kernels, fallbacks, wrapper.source))
    warm_up = functools.partial(warm_up_gpus, wrapper.launches, plan.hints)
    return _Compiled(wrapper.run, warm_up, wrapper.gpu)


def _donated(module: Any) -> set[Any]:
    metadata = getattr(torch._guards.TracingContext.try_get(), "fw_metadata", None)
    arguments = module.graph.find_nodes(op="placeholder")
    return {arguments[i] for i in getattr(metadata, "bw_donated_idxs", None) or ()}


class _Compiled:
    """It takes a list, and empties it, so that a saved tensor is freed after its last use."""

    def __init__(
        self,
        run: Callable[[list[Any]], Any],
        warm_up: Callable[[], None] | None = None,
        gpu: Any = None,
    ) -> None:
        self._run, self._warm_up, self._gpu = run, warm_up, gpu
        self._boxed_call = True

    def __call__(self, arguments: list[Any]) -> Any:
        if torch._C._len_torch_dispatch_stack():  # PyTorch itself sets a mode for the first call.
            with _disable_current_modes():
                return self(arguments)
        if torch._C._is_any_autocast_enabled():  # Tracing has settled every type.
            with torch._C._DisableAutocast():
                return self(arguments)
        if self._gpu is not None and torch.cuda.current_device() != self._gpu.index:
            with torch.cuda.device(self._gpu):
                return self(arguments)
        if warm_up := self._warm_up:
            self._warm_up = None
            warm_up()
        return self._run(arguments)
