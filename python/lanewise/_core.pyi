from collections.abc import Iterable
from typing import Any, Literal, Self, final

version: str
dtype_names: frozenset[str]

_Access = Literal["default", "strided", "uniform", "buffer", "constant"]

@final
class Node:
    """Equal nodes of one graph compare equal. lanewise/graph.h describes each kind."""

    @property
    def graph(self) -> Graph: ...
    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def symbol(self) -> str: ...
    @property
    def operands(self) -> tuple[Node, ...]: ...
    @property
    def value(self) -> Any:
        """A literal, None or a tuple as Python's. Any other node gives itself."""
    @property
    def is_constant(self) -> bool: ...
    @property
    def text(self) -> str:
        """A program's."""

@final
class Graph:
    """An operand is a node, or what `constant` takes."""

    def input(self, name: str, dtype: str | None = None, /) -> Node: ...
    def constant(self, value: object, /) -> Node:
        """None, a number or a tuple. A Python number is weak, and a NumPy one keeps its type."""
    def call(self, function: str, /, *operands: object, **named: object) -> Node: ...
    def program(self, inputs: Iterable[Node], outputs: Iterable[object], /) -> Node: ...
    def read(self, source: str | Kernel, /) -> Node: ...
    def inline(self, kernel: Kernel, inputs: Iterable[object], /) -> tuple[Node, ...]: ...
    def expand(
        self,
        program: Node,
        types: Iterable[tuple[str, bool]] = ...,
        mode: Literal["strict", "fast", "native"] = "strict",
        device: str = "cpu",
        /,
    ) -> Node:
        """Each input's type is a dtype's name, and whether it is weak."""

@final
class Kernel:
    def __new__(
        cls,
        source: str | Node,
        /,
        *,
        mode: Literal["strict", "fast", "native"] = "strict",
        device: str = "cpu",
    ) -> Self: ...
    def __call__(self, /, *inputs: object, out: object = None, **named_inputs: object) -> Any: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def source(self) -> str: ...
    @property
    def mode(self) -> Literal["strict", "fast", "native"]: ...
    @property
    def device(self) -> str: ...
    def _infer(self, /, *inputs: object) -> list[tuple[str, tuple[int, ...]]]: ...
    def __reduce__(self) -> tuple[Any, ...]: ...
    def emit(
        self,
        target: Literal[
            "wgsl", "hlsl", "glsl", "metal", "opencl", "cuda", "c", "ptx", "ir", "schedule"
        ],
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
        half_type: bool = False,
        picker: str | None = None,
        **named_inputs: object,
    ) -> str: ...
    def interface(
        self,
        target: Literal["wgsl", "hlsl", "glsl", "metal", "opencl", "cuda", "c"],
        /,
        *inputs: object,
        **options_and_inputs: object,
    ) -> dict[str, Any]: ...

class Dispatcher:
    def __call__(self, /, *args: object, **kwargs: object) -> Any: ...
    @property
    def _state(self) -> str: ...

_Items = tuple[Any, ...]
_Shape = tuple[int, ...]
_Box = tuple[int, _Shape, _Shape]

def find_boxes(kernel: Kernel, inputs: _Items, wanted: tuple[_Box, ...], /) -> list[_Box]:
    """An input is a scalar, or else a dtype's name and a shape. A box is the index of an output or
    an input, a start and a shape."""

def run_boxes(
    kernel: Kernel, inputs: _Items, wanted: tuple[_Box, ...], outs: _Items, parts: _Items, /
) -> None: ...
def is_same(value: object, snapshot: object, /) -> bool: ...
def show_call(kind: type, function: object, /) -> None: ...
def devices() -> dict[str, str]: ...
def read_arrow(exported: object, /) -> tuple[str, list[tuple[object, int, int, int, int, int]]]:
    """The format and the chunks of what __arrow_c_array__ or __arrow_c_stream__ has given."""

def threads() -> int: ...
def set_threads(count: int, /) -> int: ...
def list_functions() -> list[
    tuple[str, str, str, str, str, dict[str, tuple[str, str]], bool, int, str | None]
]: ...
