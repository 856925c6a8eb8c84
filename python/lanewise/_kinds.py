"""The libraries whose arrays come back as results: how each shares, allocates and orders memory.

Nothing is imported here. A library's module is loaded by the time one of its arrays is met. `gpu`
is a CUDA device's index, or -1 for the CPU.
"""

import ctypes
import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ._streams import order_after

if TYPE_CHECKING:
    from ._core import Kernel

Shape = tuple[int, ...]

_NO_WAIT = -1
"""As DLPack's stream: the consumer works in the producer's own order."""


class TrackedError(ValueError):
    """PyTorch must see what is done to a tensor. If that is an operand, the call goes on in
    `call_wrapped`."""


def numpy_dtype(given: object) -> np.dtype[Any]:
    """For a type's name, or a dtype of any of these libraries."""
    name = str(given).removeprefix("torch.")
    if not name.startswith(("bfloat16", "float8")):
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise TypeError(f"NumPy has no {name} of its own: pip install ml_dtypes") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def export_dlpack(value: Any, name: str, **options: object) -> object:
    try:
        try:
            return value.__dlpack__(max_version=(1, 0), **options)
        except TypeError:  # a producer from before DLPack 1.0
            return value.__dlpack__(**options)
    except BufferError as error:
        raise TypeError(f"{name!r} cannot share its memory: {error}") from error


def overrides_arithmetic(subclass: type, base: type) -> bool:
    names = ("__add__", "__sub__", "__mul__", "__truediv__", "__pow__")
    return any(getattr(subclass, name) is not getattr(base, name) for name in names)


class Kind(ABC):
    module_name: str
    class_name: str

    @property
    def module(self) -> Any:
        return sys.modules[self.module_name]

    def __str__(self) -> str:
        return f"{self.module_name}.{self.class_name}"

    @abstractmethod
    def export(self, array: Any, name: str) -> object:
        """A DLPack capsule, whose memory is ready in the order of `stream`; or a weak number."""

    @abstractmethod
    def stream(self, gpu: int) -> int: ...

    @abstractmethod
    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        """The strides count elements, and are only a wish."""

    def shortcut(self) -> dict[str, object] | None:
        """What extension/kind.c needs to read plain arrays without Python. Only PyTorch has one."""
        return None

    def export_output(self, array: Any) -> object:
        return self.export(array, "out")

    def export_result(self, array: Any) -> object:
        """For an array from `empty`."""
        return self.export(array, "result")

    def mark_written(self, array: Any) -> None:  # noqa: B027 (Most libraries need not know.)
        """Follows a call that had this array as `out`."""

    def finish(self, array: Any, kernel: "Kernel", index: int, inputs: tuple[Any, ...]) -> object:
        """What the caller receives for an array from `empty`, once its kernel is queued."""
        return array


def never_compiled(method: Callable[..., Any]) -> Any:
    """torch.compile would trace it on the way from the extension, and drop its side effects."""
    disabled: list[Any] = []

    def wrapper(*arguments: object) -> Any:
        if not disabled and "torch._dynamo" in sys.modules:
            disabled.append(sys.modules["torch"].compiler.disable(method))
        return (disabled[0] if disabled else method)(*arguments)

    return wrapper


def is_dynamo_tracing() -> bool:
    """Dynamo, the tracer of torch.compile, reads the function below in place of this one."""
    return False


vars(is_dynamo_tracing)["_torchdynamo_inline"] = lambda: True


class Torch(Kind):
    """A kernel works on memory, where PyTorch cannot see it. So a call becomes an operator if
    something follows a tensor, and is refused if a tensor is more than its memory."""

    module_name, class_name = "torch", "Tensor"

    def shortcut(self) -> dict[str, object] | None:
        torch, core, tensor = self.module, self.module._C, self.module.Tensor
        if not hasattr(tensor, "__dlpack_c_exchange_api__"):
            return None
        autograd = importlib.import_module("lanewise._operator.autograd")
        methods = ("is_conj", "is_neg", "storage_offset", "is_inference", "new_empty_strided")
        return {
            **{name: getattr(tensor, name) for name in methods},
            "tensor_type": tensor,
            "parameter_type": torch.nn.Parameter,
            "exchange_api": tensor.__dlpack_c_exchange_api__,
            "empty_like": torch.empty_like,
            "is_grad_enabled": torch.is_grad_enabled,
            "is_inference_mode": torch.is_inference_mode_enabled,
            "increment_versions": core._increment_version,
            # All give false unless PyTorch must see the call. Tracing before dispatch shows as a
            # function mode.
            "mode_tests": (
                core._len_torch_dispatch_stack,
                core._is_tracing,
                core._is_torch_function_mode_enabled,
            ),
            "has_transforms": core._are_functorch_transforms_active,
            "forward_ad": vars(torch.autograd.forward_ad),
            "current_level": "_current_level",  # Names, so that a call need not make the strings.
            "requires_grad": "requires_grad",
            "attach_node": autograd.LanewiseKernel.apply,
            "openmp_entry": self._find_openmp(),
            "count_threads": torch.get_num_threads,
        }

    def _find_openmp(self) -> int:
        """The address of the function that starts its threads, or 0 if those are not OpenMP's."""
        if "backend: OpenMP" not in self.module._C._parallel_info():
            return 0
        entry = getattr(ctypes.CDLL(self.module._C.__file__), "GOMP_parallel", None)
        return ctypes.cast(entry or 0, ctypes.c_void_p).value or 0

    def is_traced(self, array: Any) -> bool:
        """Whether it stands for other tensors, or PyTorch records or transforms each operation."""
        torch, core = self.module, self.module._C
        return bool(
            isinstance(array, self.stand_ins())
            or core._len_torch_dispatch_stack()
            or torch._ops._len_torch_dispatch_stack_pre_dispatch()
            or core._is_tracing()
            or core._are_functorch_transforms_active()
            or core._functorch.is_functorch_wrapped_tensor(array)
            or core._functorch.is_legacy_batchedtensor(array)
            or array.is_meta
        )

    def stand_ins(self) -> tuple[type, ...]:
        """The classes of the tensors that PyTorch's tracers make."""
        if not (classes := sys.modules.get("torch._subclasses.functional_tensor")):
            return ()
        return self.module._subclasses.FakeTensor, classes.FunctionalTensor

    @never_compiled
    def check(self, array: Any, name: str) -> None:
        torch = self.module
        if self._has_own_operators(type(array)) and not isinstance(array, self.stand_ins()):
            raise TypeError(
                f"{name!r} is of the class {type(array).__name__}, whose operators are its own; "
                "pass a plain tensor"
            )
        if self.is_traced(array):
            raise TrackedError(
                f"{name!r} has no data, or is under a PyTorch trace, transform or dispatch mode, "
                "as only a kernel's own inputs may be; join tensors with torch.stack"
            )
        if array.requires_grad and torch.is_grad_enabled():
            raise TrackedError(
                f"{name!r} requires a gradient, which only a kernel's own inputs may; "
                "pass its .detach(), or call under torch.no_grad()"
            )
        if not (array.is_cpu or array.is_cuda):
            raise TypeError(f"{name!r} is on the device {array.device}; pass its .cpu()")
        if not self._has_strided_memory(array):
            raise TypeError(
                f"{name!r} cannot share its memory, since it is sparse, nested, quantised or "
                "unallocated; pass a plain dense tensor"
            )
        unpack = torch.autograd.forward_ad.unpack_dual
        if torch._C._is_fwd_grad_enabled() and unpack(array).tangent is not None:
            raise TrackedError(
                f"{name!r} has a forward-mode tangent, which only a kernel's own inputs may; "
                "pass its .detach()"
            )

    def _has_own_operators(self, kind: Any) -> bool:
        tensor, disabled = self.module.Tensor, self.module._C._disabled_torch_function_impl
        function = getattr(kind.__torch_function__, "__func__", kind.__torch_function__)
        return (
            kind.__torch_dispatch__ is not tensor.__torch_dispatch__
            or function not in (tensor.__torch_function__.__func__, disabled)
            or overrides_arithmetic(kind, tensor)
        )

    def _has_strided_memory(self, array: Any) -> bool:
        torch = self.module
        if array.layout != torch.strided or array.is_nested or array.is_quantized:
            return False
        if array._is_zerotensor() or torch._is_functional_tensor(array):
            return False
        reach = sum((n - 1) * step for n, step in zip(array.shape, array.stride(), strict=True))
        end = (array.storage_offset() + reach + 1) * array.element_size()
        return bool(array.numel() == 0 or end <= array.untyped_storage().nbytes())

    @never_compiled
    def export(self, array: Any, name: str) -> object:
        self.check(array, name)
        try:
            # DLPack cannot say that a view is to be conjugated or negated as it is read.
            return self.module.to_dlpack(array.resolve_conj().resolve_neg())
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{name!r} cannot share its memory: {error}") from error

    @never_compiled
    def export_output(self, array: Any) -> object:
        capsule = self.export(array, "out")
        if array.is_conj() or array.is_neg():
            raise ValueError("'out' is a conjugated or negated view, which cannot be written")
        if array.is_inference() and not self.module.is_inference_mode_enabled():
            raise ValueError(
                "'out' is an inference tensor, which cannot be written outside inference mode; "
                "pass its .clone()"
            )
        return capsule

    @never_compiled
    def mark_written(self, array: Any) -> None:
        """Autograd must notice if it has saved this tensor for a backward pass."""
        self.module.autograd.graph.increment_version(array)

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

    @never_compiled
    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        torch = self.module
        device = "cpu" if gpu < 0 else torch.device("cuda", gpu)
        return torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device=device)


class CuPy(Kind):
    module_name, class_name = "cupy", "ndarray"

    def export(self, array: Any, name: str) -> object:
        return export_dlpack(array, name, stream=_NO_WAIT)

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.get_current_stream(gpu).ptr)

    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        cupy, element = self.module, numpy_dtype(dtype)
        with cupy.cuda.Device(gpu):
            memory = cupy.cuda.alloc(prod(shape) * element.itemsize)
            return cupy.ndarray(shape, element, memory, [n * element.itemsize for n in strides])


class _WrittenOnStream:
    """A DLPack producer of an array that a kernel on `stream` may still be writing."""

    def __init__(self, array: Any, stream: int) -> None:
        self._array, self._stream = array, stream

    def __dlpack_device__(self) -> object:
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream: int, **options: object) -> object:
        order_after(stream, self._stream)
        return self._array.__dlpack__(stream=stream, **options)


def _example(value: Any) -> Any:
    """A number for what is weak, and otherwise a NumPy array of the same type and rank."""
    if type(value) in (bool, int, float, complex):
        return value
    if not hasattr(value, "dtype"):
        value = np.asarray(value)
    one = np.ones((1,) * value.ndim, numpy_dtype(value.dtype))
    if not getattr(value, "weak_type", False):
        return one
    return one.item() * (np.nan if one.dtype.kind == "f" else 1)  # 1 / (a - b) is never refused.


class Jax(Kind):
    """JAX hides the stream that it computes on, but has a few for exchanging arrays.

    A kernel writes its result in the language's type. `finish` then gives it the type and the
    place that JAX's own operators would.
    """

    module_name, class_name = "jax", "Array"

    def __init__(self) -> None:
        self._streams: dict[int, int] = {}

    def export(self, array: Any, name: str) -> object:
        if isinstance(array, self.module.core.Tracer):
            raise TypeError(
                f"{name!r} is traced by JAX, and Lanewise needs its values; "
                "make the call inside a jax.pure_callback"
            )
        if not isinstance(array.dtype, np.dtype):
            raise TypeError(f"{name!r} has dtype {array.dtype}, which Lanewise does not support")
        if len(array.devices()) > 1:
            raise TypeError(f"{name!r} is sharded over several devices; pass one shard at a time")
        if (gpu := self._gpu_of(array)) >= 0:
            return export_dlpack(array, name, stream=self.stream(gpu))
        is_number = array.ndim == 0 and getattr(array, "weak_type", False)
        return array.item() if is_number else export_dlpack(array, name)

    def export_output(self, array: Any) -> object:
        raise ValueError("'out' is a JAX array, which is read-only")

    def stream(self, gpu: int) -> int:
        if gpu not in self._streams:  # JAX hands out its streams in turn.
            self._streams.setdefault(gpu, self._device(gpu).get_stream_for_external_ready_events())
        return self._streams[gpu]

    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        jax, element = self.module, numpy_dtype(dtype)
        with jax.enable_x64(True):
            # A scalar zero might share its memory with others.
            return jax.numpy.zeros(shape or 1, element, device=self._device(gpu)).reshape(shape)

    def finish(self, array: Any, kernel: "Kernel", index: int, inputs: tuple[Any, ...]) -> object:
        jax, gpu = self.module, self._gpu_of(array)
        arrays = [x for x in inputs if isinstance(x, jax.Array) and self._gpu_of(x) == gpu]
        if gpu >= 0:
            with jax.enable_x64(True):
                array = jax.dlpack.from_dlpack(_WrittenOnStream(array, self.stream(gpu)))
                self._hold(array, *arrays)
        dtype, is_weak = self._result_type(array.dtype, kernel, index, inputs)
        if dtype != array.dtype:
            array = self._narrow(array, dtype)
        committed = {device for x in arrays if x.committed for device in x.devices()}
        if len(committed) > 1:
            raise ValueError(f"the inputs are committed to {committed}; jax.device_put them on one")
        (device,) = committed or [jax.config.jax_default_device]
        if gpu < 0 and getattr(device, "platform", None) == "cpu" and device != array.device:
            array = jax.device_put(array, device)
        # No public function makes an array weak, or frees it from its device.
        aval = array.aval.update(weak_type=is_weak)
        return type(array)(aval, array.sharding, [array], committed=bool(committed))

    def _result_type(
        self, written: Any, kernel: "Kernel", index: int, inputs: tuple[Any, ...]
    ) -> tuple[Any, bool]:
        """Its dtype, and whether it is weak. To the language, only a number can be."""
        # They need the extension, which needs this module.
        from ._core import Graph
        from ._graphs import in_order, outline_of

        dtype, is_weak = written, False
        if any(getattr(x, "weak_type", False) for x in inputs):
            outline = outline_of(kernel)
            # A reduction may refuse a number. Its result is not weak anyway.
            with suppress(ValueError):
                examples = kernel(*map(_example, inputs))
                dtype = (examples[index] if isinstance(examples, tuple) else examples).dtype
            sources = [_example(inputs[i]) for i in outline.sources[index]]
            is_weak = (
                dtype in (int, float, complex)
                and not outline.along_axes
                and all(x.dtype == bool for x in sources if isinstance(x, np.ndarray))
            )
        narrow = self.module.dtypes.canonicalize_dtype(dtype)
        if narrow != dtype and any(
            (node.kind, node.name) == ("call", dtype.name)
            for node in in_order([Graph().read(kernel)])
        ):
            raise TypeError(f"the result is {dtype}: cast it, or set JAX's jax_enable_x64")
        return narrow, is_weak

    def _narrow(self, array: Any, dtype: Any) -> Any:
        with self.module.enable_x64(True):
            narrow = array.astype(dtype)
            if dtype.kind in "iu" and (narrow != array).any():
                raise ValueError(
                    f"the result does not fit in {dtype}, the type that JAX gives it; "
                    "cast the inputs to a wider type, or set jax_enable_x64"
                )
        return narrow

    def _gpu_of(self, array: Any) -> int:
        (device,) = array.devices()
        return -1 if device.platform == "cpu" else int(device.local_hardware_id)

    @cached_property
    def _hold(self) -> Any:
        """Queues a computation that does nothing. Until all its arguments are ready, JAX neither
        reuses the memory of any of them nor lets another computation take it over."""
        return self.module.jit(lambda *arrays: False, keep_unused=True)

    def _device(self, gpu: int) -> Any:
        if gpu < 0:
            return self.module.local_devices(backend="cpu")[0]
        devices = self.module.local_devices(backend="gpu")
        return next(device for device in devices if device.local_hardware_id == gpu)


TORCH = Torch()
KINDS = [TORCH, CuPy(), Jax()]
