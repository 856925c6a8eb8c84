"""PyTorch's functions and a tensor's methods, by the rules of the torch.compile back end."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .._core import Kernel
from .._graphs import call as call_node
from .forms import Form, natural, twin_of
from .operands import ArrayStandIn, Operands, StandIn, find_array, fixed
from .recording import Recording, Value

_QUESTIONS = ("dim", "element_size", "is_complex", "is_floating_point")
_SHAPE_QUESTIONS = ("nelement", "numel", "size")
_CAST = "aten._to_copy.default"
_SHAPELESS = ("map", "reduction")
_CASTS = ("bfloat16", "bool", "double", "float", "half", "int", "long", "to", "type_as")


def is_tensor(array: Any) -> bool:
    return bool(array._value.form and array._value.form.kind == "torch")


def method(array: Any, name: str, otherwise: Any = None) -> Any:
    """None if it is no tensor's method. `otherwise` serves where the back end has no rule."""
    is_public = name == "__getitem__" or not name.startswith("_")
    if not (is_public and is_tensor(array)):
        return None
    function = getattr(sys.modules["torch"].Tensor, name, None)
    if not callable(function):
        return None
    return lambda *args, **kwargs: call(
        function,
        (array, *args),
        kwargs,
        otherwise and functools.partial(otherwise, *args, **kwargs),
    )


def call(function: Any, args: Any, kwargs: Any, otherwise: Callable[[], Any] | None = None) -> Any:
    from ..torch._terms import UnsupportedError  # It imports PyTorch.

    recording = find_array([*args, *kwargs.values()])._recording
    try:
        return _lower(Operands(recording), function, args, kwargs)
    except (UnsupportedError, NotImplementedError, RuntimeError, TypeError) as error:
        if recording.refusal:
            raise
        if otherwise:
            return otherwise()
        recording.refuse(f"PyTorch's {function.__name__} cannot be traced: {error}")


def _lower(operands: Operands, function: Any, args: Any, kwargs: Any) -> Any:
    from ..torch._calls import CallLowering
    from ..torch._terms import RULES, require

    torch, recording, name = sys.modules["torch"], operands.recording, function.__name__
    is_in_place = name.endswith("_") and not name.endswith("__")
    has_out = kwargs.get("out") is not None
    require(not (is_in_place or kwargs.get("inplace") or has_out), "it works in place")
    lowering, tensors = CallLowering(recording.graph), {}

    def example(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(example, value))
        if type(value) is slice:
            return slice(*fixed((value.start, value.stop, value.step)))
        kind = type(value)
        if not issubclass(kind, ArrayStandIn | torch.Tensor):
            return fixed(value) if issubclass(kind, StandIn) else value
        own = operands.value(value)
        require(own.form and own.form.kind == "torch", "an array that is not a Tensor")
        node = call_node("stop_gradient", own.node) if name == "detach" else own.node
        shape = recording.blank(node).shape
        with _unseen():
            tensor = lowering.tensor_for(node, own.form and own.form.dtype, shape)
        tensors[tensor] = value, own.node
        return tensor

    args, kwargs = example(args), {key: example(x) for key, x in kwargs.items()}
    with _unseen():
        dtype = _autocast_type(recording, function, args, kwargs)
        results = lowering.run(_with_casts(function, dtype) if dtype else function, args, kwargs)
    # A function that is just its own element-wise operator or reduction has used no shape.
    first, *others = [x for x in lowering.operators if not (dtype and x == _CAST)] or [""]
    is_own = (name in _CASTS or first.startswith(f"aten.{name}.")) and not lowering.is_composite
    uses_shapes = bool(others or not is_own or (first and RULES[first].kind not in _SHAPELESS))
    if torch.is_tensor(results) or (isinstance(results, list | tuple) and name != "size"):
        made = [results] if torch.is_tensor(results) else results
        nodes = [lowering.node_of(x) for x in made]
        uses_shapes = uses_shapes or any(is_broadcast for _, is_broadcast in nodes)
        for tensor, (value, _) in tensors.items():
            if any(torch._C._is_alias_of(tensor, x) for x in made):
                operands.may_share_memory(value)
        values = [
            operands.result(Value(node, Form("torch", x.dtype, x.ndim), None, natural(x.ndim)))
            for x, (node, _) in zip(made, nodes, strict=True)
        ]
        results = values[0] if torch.is_tensor(results) else type(results)(values)
    else:
        require(name in _QUESTIONS + _SHAPE_QUESTIONS, "it asks about the tensor's memory")
        uses_shapes = name in _SHAPE_QUESTIONS
    for _, node in tensors.values() if uses_shapes else ():
        recording.shape(node)
    return results


def on_twins(operands: Operands, function: Any, arguments: Sequence[Any]) -> Any:
    """The values are found first, since PyTorch's tracers must see a captured tensor copied."""
    pairs = [(x, operands.array_value(x)) for x in arguments]
    with _unseen():
        twins = [twin_of(own.form) if own and own.form else operands.twin(x) for x, own in pairs]
        if isinstance(function, Kernel) or not (device := _autocast_device(operands.recording)):
            return function(*twins)
        return _on_fakes(device, function, twins, {})


@contextlib.contextmanager
def _unseen() -> Iterator[None]:
    """Work on examples is no part of the function, so PyTorch must not trace or transform it."""
    torch = sys.modules["torch"]
    with (
        torch.utils._python_dispatch._disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack(),
    ):
        yield


# ---- Autocast. It ignores meta tensors, and has other rules on each type of device. ----


def _autocast_device(recording: Recording) -> str | None:
    """That of the tensors, if autocast is on there. The trace now depends on what sets types."""
    torch = sys.modules["torch"]
    recording.guard_all(torch.get_default_dtype)
    if not recording.guard_all(torch._C._is_any_autocast_enabled):
        return None
    slots = [x for x in recording.slots.values() if torch.is_tensor(recording.values[x])]
    settings = [recording.guard(slot, _autocast_setting) for slot in slots]
    device, is_on, _ = max(settings, key=lambda setting: setting[0] != "cpu")
    return device if is_on else None


def _autocast_setting(tensor: Any) -> tuple[str, bool, Any]:
    torch, device = sys.modules["torch"], tensor.device.type
    is_on = device != "meta" and torch.is_autocast_enabled(device)
    return device, is_on, is_on and torch.get_autocast_dtype(device)


def _map_tensors(function: Callable[[Any], Any], values: Any) -> Any:
    torch = sys.modules["torch"]
    return torch.utils._pytree.tree_map_only(torch.Tensor, function, values)


def _on_fakes(device: str, function: Any, args: Any, kwargs: Any) -> Any:
    torch = sys.modules["torch"]
    with torch._subclasses.FakeTensorMode():
        args, kwargs = _map_tensors(
            lambda x: torch.empty(x.shape, dtype=x.dtype, device=device), (args, kwargs)
        )
        return function(*args, **kwargs)


def _autocast_type(recording: Recording, function: Any, args: Any, kwargs: Any) -> Any:
    """The type in which autocast makes the function work, or None if it changes nothing."""
    if not (device := _autocast_device(recording)):
        return None
    dtype = getattr(_on_fakes(device, function, args, kwargs), "dtype", None)
    with contextlib.suppress(RuntimeError), sys.modules["torch"]._C._DisableAutocast():
        if getattr(_on_fakes(device, function, args, kwargs), "dtype", None) == dtype:
            return None
    return dtype


def _with_casts(function: Any, dtype: Any) -> Any:
    def cast_and_call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = _map_tensors(
            lambda x: x.to(dtype) if x.is_floating_point() else x, (args, kwargs)
        )
        return function(*args, **kwargs)

    return cast_and_call
