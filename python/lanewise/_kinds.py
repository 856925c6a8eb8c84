"""The libraries whose arrays come back as results: how each shares, allocates and orders memory.

Nothing is imported here. A library's module is loaded by the time one of its arrays is met. `gpu`
is a CUDA device's index, or -1 for the CPU.
"""

import sys
from abc import ABC, abstractmethod
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ._streams import order_after

Shape = tuple[int, ...]

_NO_WAIT = -1
"""As DLPack's stream: the consumer works in the producer's own order."""


def numpy_dtype(name: str) -> np.dtype[Any]:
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
        """A DLPack capsule, whose memory is ready in the order of `stream`."""

    @abstractmethod
    def stream(self, gpu: int) -> int: ...

    @abstractmethod
    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        """The strides count elements, and are only a wish."""

    def export_output(self, array: Any) -> object:
        return self.export(array, "out")

    def finish(self, array: Any, inputs: tuple[object, ...]) -> object:
        """What the caller receives for an array from `empty`, once its kernel is queued."""
        return array


class Torch(Kind):
    module_name, class_name = "torch", "Tensor"

    def export(self, array: Any, name: str) -> object:
        if array.requires_grad:
            raise ValueError(
                f"{name!r} requires a gradient, which Lanewise does not record; pass its .detach()"
            )
        if not (array.is_cpu or array.is_cuda):
            raise TypeError(f"{name!r} is on the device {array.device}; pass its .cpu()")
        try:
            # DLPack cannot say that a view is to be conjugated or negated as it is read.
            return self.module.to_dlpack(array.resolve_conj().resolve_neg())
        except (BufferError, RuntimeError) as error:
            raise TypeError(f"{name!r} cannot share its memory: {error}") from error

    def export_output(self, array: Any) -> object:
        if array.is_conj() or array.is_neg():
            raise ValueError("'out' is a conjugated or negated view, which cannot be written")
        capsule = self.export(array, "out")
        # Autograd must notice if it has saved this tensor for a backward pass.
        self.module.autograd.graph.increment_version(array)
        return capsule

    def stream(self, gpu: int) -> int:
        return int(self.module.cuda.current_stream(gpu).cuda_stream)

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


class Jax(Kind):
    """JAX hides the stream that it computes on, but has a few for exchanging arrays."""

    module_name, class_name = "jax", "Array"

    def __init__(self) -> None:
        self._streams: dict[int, int] = {}

    def export(self, array: Any, name: str) -> object:
        if isinstance(array, self.module.core.Tracer):
            raise TypeError(f"{name!r} is traced by JAX, and Lanewise needs its values")
        if len(array.devices()) > 1:
            raise TypeError(f"{name!r} is sharded over several devices; pass one shard at a time")
        (device,) = array.devices()
        if device.platform == "cpu":
            return export_dlpack(array, name)
        return export_dlpack(array, name, stream=self.stream(device.local_hardware_id))

    def export_output(self, array: Any) -> object:
        raise ValueError("'out' is a JAX array, which is read-only")

    def stream(self, gpu: int) -> int:
        if gpu not in self._streams:  # JAX hands out its streams in turn.
            self._streams.setdefault(gpu, self._device(gpu).get_stream_for_external_ready_events())
        return self._streams[gpu]

    def empty(self, shape: Shape, strides: Shape, dtype: str, gpu: int) -> object:
        jax, element = self.module, numpy_dtype(dtype)
        if jax.dtypes.canonicalize_dtype(element) != element:
            raise TypeError(f"the result is {dtype}: cast it, or set JAX's jax_enable_x64")
        # A scalar zero might share its memory with others.
        return jax.numpy.zeros(shape or 1, element, device=self._device(gpu)).reshape(shape)

    def finish(self, array: Any, inputs: tuple[object, ...]) -> object:
        jax, device = self.module, array.device
        if device.platform == "cpu":
            return array
        written = _WrittenOnStream(array, self.stream(device.local_hardware_id))
        result = jax.dlpack.from_dlpack(written)
        self._hold(
            result, *[x for x in inputs if isinstance(x, jax.Array) and device in x.devices()]
        )
        return result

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
