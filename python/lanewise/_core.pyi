from collections.abc import Iterable
from typing import Any, Literal, Self, final

version: str
dtype_names: frozenset[str]

_Access = Literal["default", "strided", "uniform", "buffer", "constant"]

@final
class Kernel:
    def __new__(
        cls,
        source: str,
        /,
        *,
        mode: Literal["strict", "fast"] = "strict",
        device: str = "cpu",
    ) -> Self: ...
    def __call__(self, /, *inputs: object, out: object = None, **named_inputs: object) -> Any: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def source(self) -> str: ...
    @property
    def mode(self) -> Literal["strict", "fast"]: ...
    @property
    def device(self) -> str: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def emit(
        self,
        target: Literal["wgsl", "hlsl", "opencl", "c", "ptx", "ir"],
        /,
        *inputs: object,
        form: Literal["kernel", "functions"] = "kernel",
        access: dict[str, _Access] = ...,
        prefix: str | None = None,
        width: int | Iterable[int] = 1,
        entry: str | None = None,
        group_size: int = ...,
        rank: int = ...,
        typed_buffers: bool = False,
        picker: str | None = None,
        **named_inputs: object,
    ) -> str: ...
    def interface(
        self,
        target: Literal["wgsl", "hlsl", "opencl", "c"],
        /,
        *inputs: object,
        **options_and_inputs: object,
    ) -> dict[str, Any]: ...

class Dispatcher:
    def __call__(self, /, *args: object, **kwargs: object) -> Any: ...

def devices() -> dict[str, str]: ...
def set_threads(count: int, /) -> int: ...
def list_functions() -> list[tuple[str, str, str, str, str, dict[str, tuple[str, str]], bool]]: ...
