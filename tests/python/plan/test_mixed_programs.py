"""Random programs in which reductions, scans and moves of every type feed each other, at lengths
around those of vectors, tiles and blocks. LANEWISE_TEST_ROUNDS multiplies their number."""

import math
import random

import numpy as np
import pytest

import lanewise as lw
from random_arrays import BFLOAT16, ROUNDS, assert_same_bits, random_values, scattered
from reduction_devices import on_each_device

LENGTHS = [1, 2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 64, 70, 128, 200, 1024, 1100, 5000, 70_000]
DTYPES = ["f4", "f8", "i4", "i8", "u1", "i2", "?"]


def reductions(names, axes):
    return [f"{name}({{a}}, axis={{{axes}}}, keepdims={{keep}})" for name in names.split()]


# `before` selects all of each axis before `axis`, whose length is `n`.
EXACT_FORMS = [
    *reductions("argmax argmin", "axis") * 2,
    *reductions("max min sum sum any all count_nonzero nanmax nansum", "axes") * 2,
    *["cumsum({a}, axis={axis})"] * 3,
    *["{a} + {b}", "{a} * {b}", "{a} - {b}", "{a} == {b}", "{a} > {b}", "maximum({a}, {b})"] * 2,
    *["where({a} > 1, {b}, {a})", "{a} % 3", "float32({a})", "int32({a})"],
    *["{a}[{before}1:]", "{a}[{before}:-1] + {a}[{before}1:]", "{a}[{before}::-1]"],
    *["{a}[{before}::2]", "{a}[{before}-1]", "{a}[{before}None]", "roll({a}, 3, axis={axis})"],
    *["transpose({a})", "swapaxes({a}, 0, {axis})", "reshape({a}, -1)", "reshape({a}, (-1, {n}))"],
    *["concatenate(({a}, {b}), axis={axis})", "stack(({a}, {b}), axis={axis})", "pad({a}, 1)"],
    "take({a}, int64(reshape({b}, -1)[:9]) % {n}, axis={axis})",
    "take_along_axis({a}, argmax({a}, axis={axis}, keepdims=True), axis={axis})",
]
INEXACT_FORMS = [
    *reductions("mean var nanmean nanstd norm prod sum", "axes") * 2,
    *reductions("logsumexp", "axis"),
    *["softmax({a}, axis={axis})", "log_softmax({a}, axis={axis})", "cumprod({a}, axis={axis})"],
    *["rms_norm({a})", "layer_norm({a}, {b})", "cross_entropy({a}, argmin({a}, axis=-1))"],
    *["exp({a})", "sqrt({a})", "{a} / {b}", "abs({a})", "gelu({a})"] * 2,
    "max(abs({a}), axis={axes}, keepdims={keep})",
]


def numpy_value(text, values):
    value = np.asarray(eval(text, dict(vars(np)), values))
    is_exact = value.dtype.kind != "f" or np.abs(value).sum(dtype="f8") < 2**24
    return value if is_exact else None


def unfused_value(text, values):
    fold, is_fused, rest = text.partition("keepdims=True) ")
    if is_fused:
        values, text = {**values, "r": lw.evaluate(fold + is_fused, values)}, f"r {rest}"
    return np.asarray(lw.evaluate(text, values))


class Program:
    """Small whole numbers have exact sums, which NumPy gives. Other programs get awkward values,
    and are held to their steps one at a time."""

    def __init__(self, seed, is_exact, most):
        self.dice, self.random = random.Random(seed), np.random.default_rng(seed)
        self.is_exact, self.most = is_exact, most
        shape = (math.inf,)
        while math.prod(shape) > most:
            shape = tuple(self.dice.choices(LENGTHS, k=self.dice.randint(1, 4)))
        self.values = {"x": self.new_input(shape)}
        for name in "yz"[: self.dice.randint(0, 2)]:
            part = [self.dice.choice([1, n]) for n in shape[self.dice.randint(0, len(shape)) :]]
            self.values[name] = self.new_input(self.dice.choice([shape, tuple(part)]))
        self.inputs, self.lines = dict(self.values), []
        # Steps that keep to one axis and one shape share a task.
        self.usual_axis = self.dice.choice([None, None, -1, -1, 0])
        for _ in range(self.dice.randint(1, 8)):
            self.add_step()
        names = list(self.values)
        self.outputs = names[-1:] + self.dice.choices(names, k=self.dice.choice([0, 0, 1, 2]))
        head, tail = f"def main({', '.join(self.inputs)}):", f"return {', '.join(self.outputs)}"
        self.text = "\n    ".join([head, *self.lines, tail])

    def new_input(self, shape):
        if self.is_exact:
            values = self.random.integers(0, self.dice.choice([2, 5, 50]), shape)
            return np.asarray(values, self.dice.choice(DTYPES))
        dtype = self.dice.choice(["f4", "f4", "f4", "f8", "f8", "f2", BFLOAT16, "i1", "c8"])
        if self.dice.random() < 0.2:
            return random_values(self.random, dtype, shape)
        return np.asarray(self.random.normal(0, 3, shape)).astype(dtype)

    def add_step(self):
        dice, names = self.dice, list(self.values)
        a, b = dice.choice(names[-3:]), dice.choice(names)
        shape = self.values[a].shape or (1,)
        axis = dice.randrange(len(shape))
        is_usual = self.usual_axis is not None and dice.random() < 0.8
        axis = self.usual_axis % len(shape) if is_usual else axis
        some = tuple(sorted(dice.sample(range(len(shape)), dice.randint(1, len(shape)))))
        form = dice.choice(EXACT_FORMS if self.is_exact else EXACT_FORMS + INEXACT_FORMS)
        if is_usual and "keep" in form:
            form += dice.choice([" > {b}", " + {b}", " * {a}", ""])
        axes = axis if is_usual else dice.choice([axis, None, some])
        keep, before = is_usual or dice.random() < 0.5, ":, " * axis
        text = form.format(a=a, b=b, axis=axis, axes=axes, keep=keep, before=before, n=shape[axis])
        try:
            joint = np.broadcast_shapes(shape, self.values[b].shape) if b in text else shape
            if math.prod(joint) > 3 * self.most or (self.is_exact and not self.values[a].ndim):
                return
            value = (numpy_value if self.is_exact else unfused_value)(text, self.values)
        except (ValueError, TypeError, IndexError):  # The step does not suit these operands.
            return
        if value is not None and 0 < value.size <= 3 * self.most and value.ndim <= 6:
            self.values[f"v{len(names)}"] = value
            self.lines.append(f"v{len(names)} = {text}")

    def check(self, device):
        """A later call may have the layouts of the one before, and so its schedule."""
        mode = self.dice.choice(["strict", "fast"]) if self.is_exact else "strict"
        kernel = lw.compile(self.text, mode=mode, device=device)
        expected = [self.values[name] for name in self.outputs]
        for _ in range(2):
            order = self.dice.choice(["C", "C", "C", "F", "CF", None])
            arrays = [*self.inputs.values(), *map(np.zeros_like, expected)]
            arrays = [
                x.copy(self.dice.choice(order)) if order else scattered(self.random, x)
                for x in arrays
            ]
            inputs, outputs = arrays[: len(self.inputs)], arrays[len(self.inputs) :]
            if (inputs[0].shape, inputs[0].dtype) == (outputs[0].shape, outputs[0].dtype):
                outputs[0] = self.dice.choice([inputs[0], outputs[0]])
            kernel(*inputs, out=tuple(outputs))
            for pair in zip(outputs, expected, strict=True):
                assert_same_bits(*self.comparable(*pair), f"{self.text}\n{inputs[0].strides}")

    def comparable(self, *arrays):
        """NumPy's maximum of two zeros may have either sign, and any byte but 0 is true."""
        return [x != 0 if x.dtype == bool else x + 0 if self.is_exact else x for x in arrays]


@on_each_device
@pytest.mark.parametrize("is_exact", [True, False], ids=["numpy", "unfused"])
def test_a_program_gives_the_values_of_its_steps(is_exact, device):
    steps = []
    for seed in range((1500 if device == "cpu" else 60) * ROUNDS):
        most = 700_000 if seed % 50 == 0 and device == "cpu" else 30_000
        program = Program(seed, is_exact, most)
        program.check(device)
        steps.append(len(program.lines))
    assert np.mean(steps) > 3, "too many steps are refused"


@on_each_device
@pytest.mark.parametrize(
    "text", ["any(x > any(x))", "all(any(x) == all(x > 0))", "max(all(x) > x)"]
)
def test_a_fold_that_stops_early_does_not_stop_the_next(text, device):
    for x in (np.arange(1100) % 2, np.arange(1100), np.ones(1100)):
        assert lw.evaluate(text, x=x, device=device) == numpy_value(text, {"x": x})
