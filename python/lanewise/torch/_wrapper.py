"""Writes a plan as one Python function. For `silu(x @ w.T) * y` it is much like this:

    def run(arguments):
        x, w, y = arguments
        mm = torch.mm(x, reinterpret(w, (64, 256), (1, 64), 0))
        mul = mm
        kernel0(mm, y, out=(mul,))
        return (mul,)

Each tensor is dropped after its last reader, and a kernel writes over an input that dies with it.
Its result has the strides that tracing gave it, so every view's strides are known ahead.
Memory that we did not lay out is checked before it is read by those strides.

A kernel that refuses a call has written nothing, so ATen then computes its operators. That gives
the right result, or PyTorch's own error for a bad index.
"""

import functools
import math
import operator
import sys
import warnings
from collections.abc import Callable, Container
from typing import Any

import torch
from torch._C._dynamo import guards
from torch.utils._sympy.printers import PythonPrinter

from .._core import Kernel
from .._partition import Group
from .._programs import Mode
from ._kernels import Lowering
from ._plan import Plan
from ._tensors import FxNode, example_of, expression_of, is_in_order, why_unreadable
from ._terms import FLOATS, INTEGERS
from ._warm_up import Launch

aten = torch.ops.aten

_PRODUCTS = {
    aten.mm.default: torch.mm,
    aten.addmm.default: torch.addmm,
    aten.bmm.default: torch.bmm,
    aten.convolution.default: torch.convolution,
}
"""Their results are new memory, and these bindings are quicker to call than the operators."""

_REFUSALS = (ValueError, TypeError, RuntimeError, MemoryError)


def _restride(tensor: Any, shape: Any, strides: Any) -> Any:
    copy = torch.empty_strided(shape, strides, dtype=tensor.dtype, device=tensor.device)
    return copy.copy_(tensor)


def _owners_of(tensor: Any) -> tuple[int, int, bool]:
    """References to its storage from C++ and from Python, and whether the memory is PyTorch's own,
    which that of a NumPy array or a mapped file is not."""
    storage = tensor.untyped_storage()
    return (
        torch._C._storage_Use_Count(storage._cdata),
        sys.getrefcount(storage),
        storage.resizable(),
    )


@functools.cache
def _owners_of_new_tensor() -> tuple[int, int, bool]:
    return _owners_of(torch.empty(1, device="cpu"))


def _is_spare(tensor: Any) -> bool:
    return _owners_of(tensor) == _owners_of_new_tensor()


class Wrapper:
    def __init__(self, module: Any, plan: Plan, mode: Mode, donated: Container[FxNode]) -> None:
        """The `donated` arguments were saved for this backward graph, and for nothing else."""
        self._module, self._plan, self._mode, self._donated = module, plan, mode, donated
        devices = (plan.layout(x).device for x in plan.nodes if x in plan.fused)
        self.gpu: Any = next((x for x in devices if x.type == "cuda"), None)
        """The device that must be the current one, if any."""
        self._names: dict[str, Any] = {
            **{"torch": torch, "math": math, "REFUSALS": _REFUSALS, "restride": _restride},
            **{"reinterpret": guards._reinterpret_tensor, "empty": guards._empty_strided_cpu},
            **{"check": guards.assert_size_stride, "replay": self._replay},
            **{"empty_on_gpu": guards._empty_strided_cuda, "is_spare": _is_spare},
        }
        self._objects: dict[int, str] = {}
        self._sizes: dict[Any, str] = {}
        self._kernels: dict[object, str] = {}
        self._has_known_strides = set(plan.fused)
        self.overwritten: set[FxNode] = set()
        """The copies into arguments that kernels have made by writing there."""
        self._lines: list[str] = []
        self.launches: list[Launch] = []
        """One for each distinct kernel."""
        self.calls: list[tuple[str, list[FxNode]]] = []
        """Each call's kernel, and what it computes."""

        self._readers: dict[FxNode, list[int]] = {x: [] for g in plan.groups for x in g.members}
        for index, group in enumerate(plan.groups):
            for source in group.inputs:
                self._readers[source].append(index)
        for index, group in enumerate(plan.groups):
            self._write_step(index, group)
        self.source = self._assemble()
        exec(compile(self.source, "<lanewise>", "exec"), self._names)
        self.run: Callable[[list[Any]], Any] = self._names["run"]

    def _assemble(self) -> str:
        arguments = [_name(x) for x in self._plan.nodes if x.op == "placeholder"]
        lines = [f"[{', '.join(arguments)}] = arguments", "arguments.clear()"]
        lines += [f"{s} = {_name(x)}{place}" for s, (x, place) in self._plan.symbols.items()]
        lines += [f"{name} = {PythonPrinter().doprint(x)}" for x, name in self._sizes.items()]
        return "\n    ".join(["def run(arguments):", *lines, *self._lines]) + "\n"

    # ---- Steps ----

    def _write_step(self, index: int, group: Group[FxNode]) -> None:
        node = group.members[0]
        if node in self._plan.fused:
            self._write_kernel(index, group)
            made = group.outputs
        elif node.op == "output":
            self._lines.append(f"return {self._text(node.args[0], self._result)}")
            return
        else:
            made = [node]
            if node.op == "get_attr":
                value = operator.attrgetter(node.target)(self._module)
                self._lines.append(f"{_name(node)} = {self._object(value)}")
            elif node in self.overwritten:
                self._lines.append(f"{_name(node)} = {_name(node.args[0])}")
            elif node.op != "placeholder":
                self._lines.append(f"{_name(node)} = {self._call(node, self._value)}")
        dead = [x for x in group.inputs if self._readers[x][-1] == index]
        dead += [x for x in made if not self._readers[x]]
        if dead:
            self._lines.append(f"del {', '.join(map(_name, dead))}")

    def _write_kernel(self, index: int, group: Group[FxNode]) -> None:
        if not group.outputs:
            return
        kernel, inputs = self._kernel_for(group)
        operands = [self._value(x) if x in self._plan.reads else self._size(x) for x in inputs]
        spare = self._spare_inputs(index, group, inputs)
        for output in group.outputs:
            self._lines.append(f"{_name(output)} = {self._memory_for(index, output, spare)}")
        outputs = "".join(f"{_name(x)}, " for x in group.outputs)
        self._lines += [
            f"try: {kernel}({', '.join([*operands, f'out=({outputs})'])})",
            f"except REFUSALS as error: replay({index}, error, locals())",
        ]
        self.calls.append((kernel, self._plan.computed_by(group)))

    def _kernel_for(self, group: Group[FxNode]) -> tuple[str, list[Any]]:
        """A kernel remembers one call's schedule, so only calls with equal layouts share one."""
        plan = self._plan
        lowering, computed = Lowering(plan.layout), plan.computed_by(group)
        for node in computed:
            lowering.compute(node)
        program = lowering.program(group.outputs)
        tensors = [
            x for x in program.inputs if x in plan.reads and not why_unreadable(example_of(x))
        ]
        key = program.node.text, *(plan.layout(x)[:4] for x in (*tensors, *group.outputs))
        if key not in self._kernels:
            # Where a float becomes an integer, fast mode's 728.9999 for 729 would become 728.
            truncates = any(self._truncates(x) for x in computed)
            kernel = Kernel(program.node, mode="strict" if truncates else self._mode)
            name = self._kernels[key] = f"kernel{len(self._kernels)}"
            self._names[name] = kernel
            self.launches.append(Launch(name, kernel, program.inputs, group.outputs))
        return self._kernels[key], program.inputs

    def _truncates(self, node: FxNode) -> bool:
        sources = [getattr(example_of(x), "dtype", None) for x in self._plan.reads[node]]
        is_integer = self._plan.layout(node).dtype in INTEGERS
        return is_integer and self._plan.kinds[node] == "map" and any(x in FLOATS for x in sources)

    def _replay(self, index: int, error: Exception, variables: dict[str, Any]) -> None:
        group = self._plan.groups[index]
        computed = self._plan.computed_by(group)
        read = {x for node in computed for x in self._plan.reads[node]} | self._plan.sizes
        values = {**self._names, **variables}
        results: dict[FxNode, Any] = {}

        def value_of(node: FxNode) -> Any:
            if node in results:
                return results[node]
            is_unread = node not in read and isinstance(example_of(node), torch.Tensor)
            text = self._allocation(node) if is_unread else self._expression(node)
            for size, name in self._sizes.items():
                if name not in values:
                    values[name] = eval(PythonPrinter().doprint(size), values)
            return eval(text, self._names, values)

        for node in computed:
            arguments, settings = torch.fx.node.map_arg((node.args, node.kwargs), value_of)
            results[node] = node.target(*arguments, **settings)
        for node in group.outputs:
            variables[_name(node)].copy_(results[node])
        warnings.warn(f"Lanewise left a kernel's work to ATen: {error}", stacklevel=1)

    # ---- Memory ----

    def _memory_for(self, index: int, output: FxNode, spare: list[FxNode]) -> str:
        if copy := self._copy_into_argument(index, output):
            self.overwritten.add(copy)
            return _name(copy.args[0])
        source = next((x for x in spare if self._fits(output, x)), None)
        if source is None:
            return self._allocation(output)
        spare.remove(source)
        base, name = self._plan.base_of(source), self._checked(source)
        memory = (
            name if self._plan.layout(base) == self._plan.layout(output) else self._as(base, output)
        )
        if base not in self._donated:
            return memory
        # A hook or a retained graph may still hold it. An alias takes its place to find that out.
        self._lines.append(f"{name} = {self._as(base, base)}")
        return f"{memory} if is_spare({name}) else {self._allocation(output)}"

    def _as(self, base: FxNode, model: FxNode) -> str:
        _, _, shape, strides, _ = self._plan.layout(model)
        return f"reinterpret({_name(base)}, {self._tuple(shape)}, {self._tuple(strides)}, 0)"

    def _fits(self, output: FxNode, source: FxNode) -> bool:
        """Whether each element would go where the same element of the source lies."""
        own, other = self._plan.layout(output), self._plan.layout(source)
        return own[:4] == other[:4] or (
            own[:2] == other[:2]
            and math.prod(own.shape) == math.prod(other.shape)
            and all(is_in_order(example_of(x)) for x in (output, source))
        )

    def _spare_inputs(self, index: int, group: Group[FxNode], inputs: list[Any]) -> list[FxNode]:
        """Those that are all of some memory which nothing else can see, and which dies here."""
        plan = self._plan
        if not plan.may_work_in_place(group):
            return []
        bases = [plan.base_of(x) for x in inputs if x in plan.reads]
        return [
            x
            for x in inputs
            if x in plan.reads
            and (base := plan.base_of(x)) in group.inputs
            and bases.count(base) == 1
            and self._readers[base][-1] == index
            and (base in self._donated or self._shares_no_memory(base))
            and all(map(self._shares_no_memory, self._steps_that_read(base)))
            and not why_unreadable(example_of(base))
            and math.prod(plan.layout(x).shape) == math.prod(plan.layout(base).shape)
            and plan.layout(x).offset == plan.layout(base).offset == 0
        ]

    def _copy_into_argument(self, index: int, output: FxNode) -> FxNode | None:
        """The copy that is all that becomes of an output, if the kernel can write there instead."""
        copy, *others = self._steps_that_read(output)
        if others or copy.target is not aten.copy_.default or copy.args[1] is not output:
            return None
        target, layout = copy.args[0], self._plan.layout
        if target.op != "placeholder" or why_unreadable(example_of(target)):
            return None
        is_free = layout(target)[:3] == layout(output)[:3] and all(
            step is copy or (reader <= index and self._shares_no_memory(step))
            for reader, step in zip(
                self._readers[target], self._steps_that_read(target), strict=True
            )
        )
        return copy if is_free else None

    def _steps_that_read(self, node: FxNode) -> list[FxNode]:
        return [self._plan.groups[index].members[0] for index in self._readers[node]]

    def _shares_no_memory(self, step: FxNode) -> bool:
        """Any other operator might give a view of its operand, or keep it."""
        return step in self._plan.fused or step.target in _PRODUCTS

    def _allocation(self, node: FxNode) -> str:
        dtype, device, shape, strides, _ = self._plan.layout(node)
        sizes = f"{self._tuple(shape)}, {self._tuple(strides)}"
        if device.type == "cpu" or device == self.gpu:  # These two are several times quicker.
            function = "empty" if device.type == "cpu" else "empty_on_gpu"
            return f"{function}({sizes}, {self._object(dtype)})"
        settings = f"dtype={self._object(dtype)}, device={self._object(device)}"
        return f"torch.empty_strided({sizes}, {settings})"

    def _checked(self, node: FxNode) -> str:
        """The name of a view's base, which from here on has the strides that tracing gave it."""
        base = self._plan.base_of(node)
        if base not in self._has_known_strides:
            self._has_known_strides.add(base)
            layout = self._plan.layout(base)
            arguments = f"{_name(base)}, {self._tuple(layout.shape)}, {self._tuple(layout.strides)}"
            self._lines += [
                f"try: check({arguments})",
                f"except AssertionError: {_name(base)} = restride({arguments})",
            ]
        return _name(base)

    # ---- Expressions ----

    def _value(self, node: FxNode) -> str:
        if self._plan.is_view(node):
            self._checked(node)
        return self._expression(node)

    def _expression(self, node: FxNode) -> str:
        if node in self._plan.sizes:
            return self._size(expression_of(example_of(node)))
        base = self._plan.base_of(node)
        if node is base or self._plan.layout(node) == self._plan.layout(base):
            return _name(base)
        return "reinterpret({}, {}, {}, {})".format(_name(base), *self._strides_of(node))

    def _result(self, node: FxNode) -> str:
        """A view that leaves the graph is one to PyTorch too, so autograd sees writes to it."""
        if not self._plan.is_view(node):
            return self._expression(node)
        base = self._checked(node)
        return "{0}.as_strided({1}, {2}, {0}.storage_offset() + {3})".format(
            base, *self._strides_of(node)
        )

    def _strides_of(self, view: FxNode) -> tuple[str, str, str]:
        own, base = self._plan.layout(view), self._plan.layout(self._plan.base_of(view))
        return (
            self._tuple(own.shape),
            self._tuple(own.strides),
            self._size(own.offset - base.offset),
        )

    def _call(self, node: FxNode, text_of: Callable[[FxNode], str]) -> str:
        function = self._object(_PRODUCTS.get(node.target, node.target))
        arguments = [self._text(x, text_of) for x in node.args]
        if node.kwargs:
            arguments.append(f"**{self._text(node.kwargs, text_of)}")
        return f"{function}({', '.join(arguments)})"

    def _text(self, value: Any, text_of: Callable[[FxNode], str]) -> str:
        if isinstance(value, torch.fx.Node):
            return text_of(value)
        if isinstance(value, list | tuple):
            items = "".join(f"{self._text(x, text_of)}, " for x in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, dict):
            pairs = (
                f"{self._text(k, text_of)}: {self._text(x, text_of)}" for k, x in value.items()
            )
            return f"{{{', '.join(pairs)}}}"
        return repr(value) if type(value) in (int, bool, str, type(None)) else self._object(value)

    def _object(self, value: object) -> str:
        if id(value) not in self._objects:
            label = "".join(x if x.isalnum() else "_" for x in getattr(value, "__name__", ""))
            name = self._objects[id(value)] = f"c{len(self._objects)}_{label}".rstrip("_")
            self._names[name] = value
        return self._objects[id(value)]

    def _size(self, size: Any) -> str:
        if isinstance(size, int) or size.is_number or size.is_Symbol:
            return str(size)
        return self._sizes.setdefault(size, f"size{len(self._sizes)}")

    def _tuple(self, sizes: Any) -> str:
        return f"({''.join(f'{self._size(x)}, ' for x in sizes).rstrip()})"


def _name(node: FxNode) -> str:
    return f"{node.name}_"
