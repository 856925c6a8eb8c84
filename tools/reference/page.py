"""Prints docs/reference/functions.md, from what `lanewise functions` on the PATH says."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

KINDS = {
    "integer": [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")],
    "float": ["float16", "bfloat16", "float32", "float64"],
    "complex": ["complex64", "complex128"],
}
DEVICES = ["cpu", "cuda", "webgpu"]


@dataclass
class Function:
    group: str
    name: str
    parameters: str
    aliases: list[str]
    description: str
    bounds: dict[tuple[str, str, str], str] = field(default_factory=dict)
    """By device, mode and dtype."""
    derivative: str = ""
    """Its strict bound."""

    def takes(self, dtype: str) -> bool:
        return ("cpu", "strict", dtype) in self.bounds

    def bound(self, device: str, mode: str, dtypes: Iterable[str]) -> str:
        bounds = [self.bounds[device, mode, dtype] for dtype in dtypes if self.takes(dtype)]
        return ", ".join(dict.fromkeys(bounds)).replace(", relative", ",")


# ---- The catalogue ----

ENTRY = re.compile(
    r"^# (.*)|^(\w+)\((.*)\)(?:  also: (.*))?\n    (.*)\n((?:    .*\n)*)", re.MULTILINE
)
BOUNDS = re.compile(r"^    (.*?): (.*?)(?: \(fast mode: (.*)\))?$", re.MULTILINE)


def read_functions() -> list[Function]:
    functions: dict[str, Function] = {}
    for device in DEVICES:
        text = subprocess.check_output(["lanewise", "functions", "--device", device], text=True)
        group = ""
        for heading, name, parameters, aliases, description, lines in ENTRY.findall(text):
            group = heading or group
            if name and group != "Gradients":  # They have a page of their own.
                new = Function(group, name, parameters, aliases.split(), description)
                add_bounds(functions.setdefault(name, new), device, lines)
    return list(functions.values())


def add_bounds(function: Function, device: str, lines: str) -> None:
    for dtypes, strict, fast in BOUNDS.findall(lines):
        if dtypes == "derivative":
            function.derivative = function.derivative or strict
            continue
        for dtype in dtypes.split():
            function.bounds[device, "strict", dtype] = strict
            function.bounds[device, "fast", dtype] = fast or strict


# ---- Cells ----


def types_of(function: Function) -> str:
    dtypes = dict.fromkeys(dtype for _, _, dtype in function.bounds)
    kind_of = {
        dtype: kind
        for kind, all_of in KINDS.items()
        for dtype in all_of
        if dtypes.keys() >= {*all_of}
    }
    return ", ".join(dict.fromkeys(kind_of.get(dtype, dtype) for dtype in dtypes))


def call_of(function: Function) -> str:
    return ", ".join([f"`{function.name}({function.parameters})`", *quoted(function.aliases)])


def meaning_of(function: Function) -> str:
    return function.description.replace("*", r"\*").replace("<", r"\<")


def quoted(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in names]


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in [heading, *rows]]
    lines = [f"| {line} |" for line in lines]
    return "\n".join([lines[0], "|---" * len(heading) + "|", *lines[1:]])


# ---- Sections ----


def group_table(functions: list[Function]) -> str:
    def row(function: Function) -> list[str]:
        reals = ["float32", "float64"]
        bounds = [function.bound("cpu", mode, reals) or "exact" for mode in ("strict", "fast")]
        return [call_of(function), meaning_of(function), types_of(function), *bounds]

    return table(["Function", "Meaning", "Types", "Strict", "Fast"], map(row, functions))


def bounds_table(
    heading: list[str], functions: list[Function], bounds_of: Callable[[Function], list[str]]
) -> str:
    """Functions that have the same bounds share a row."""
    names = defaultdict(list)
    for function in sorted(functions, key=lambda function: function.name):
        names[tuple(bounds_of(function))].append(function.name)
    rows = [[", ".join(quoted(names[bounds])), *bounds] for bounds in sorted(names)]
    return table(["Functions", *heading], rows)


def gpu_table(functions: list[Function]) -> str:
    def bounds_of(function: Function) -> list[str]:
        return [function.bound(device, "fast", ["float32"]) for device in DEVICES]

    unlike_cpu = [function for function in functions if len(set(bounds_of(function))) > 1]
    heading = ["Fast, on CUDA and OpenCL", "Shaders"]
    return bounds_table(heading, unlike_cpu, lambda function: bounds_of(function)[1:])


def complex_table(functions: list[Function]) -> str:
    def bounds_of(function: Function) -> list[str]:
        on_cpu = [function.bound("cpu", mode, KINDS["complex"]) for mode in ("strict", "fast")]
        return [*on_cpu, function.bound("webgpu", "fast", ["complex64"])]

    inexact = [f for f in functions if f.takes("complex64") and set(bounds_of(f)) != {"exact"}]
    return bounds_table(["Strict", "Fast", "Shaders"], inexact, bounds_of)


def page(functions: list[Function]) -> str:
    groups = dict.fromkeys(function.group for function in functions)
    tables = {group: group_table([f for f in functions if f.group == group]) for group in groups}
    return Template(Path(__file__).with_suffix(".md").read_text()).substitute(
        contents=" ·\n".join(f"[{group}](#{group.lower()})" for group in groups),
        activations=tables.pop("Activations"),
        other_groups="\n\n".join(f"## {group}\n\n{text}" for group, text in tables.items()),
        gpu_bounds=gpu_table(functions),
        complex_bounds=complex_table(functions),
        derivative_bounds=bounds_table(["Strict"], functions, lambda own: [own.derivative]),
    )


if __name__ == "__main__":
    print(page(read_functions()), end="")
