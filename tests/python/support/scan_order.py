"""Compares cumsum with the model of its order. As a script, it does so for one instruction set."""

import numpy as np

import lanewise as lw
from random_arrays import assert_same_bits, scattered
from reduction_model import ordered_cumsum


def wild(random, shape, dtype="f4"):
    """Any other order would round these otherwise."""
    x = random.normal(size=shape) * random.choice([1e-3, 1, 30], shape)
    return (x + 1j * x[::-1] if np.dtype(dtype).kind == "c" else x).astype(dtype)


def check_order(device, dtype, shapes):
    random = np.random.default_rng(0)
    for shape in shapes:
        x = wild(random, shape, dtype)
        for axis in [None, *range(x.ndim)] if x.ndim > 1 else [0]:
            expected = ordered_cumsum(x, axis)
            for view in [x, np.asfortranarray(x), scattered(random, x)]:
                actual = lw.cumsum(view, axis=axis, device=device)
                assert_same_bits(actual, expected, f"{shape}, {axis}, {view.strides}")


if __name__ == "__main__":
    shapes = [(17,), (257,), (70_000,), (600, 40), (90, 8), (90, 13), (300, 25)]
    for each in ["f4", "f8", "c8"]:
        check_order("cpu", each, shapes)
